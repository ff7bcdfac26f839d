"""From the codes that people use to a published model's own, and back."""

import pytest

from mtkit.config.prompt import TAG, Prompt
from mtkit.formats.units import is_original
from mtkit.util.errors import MtkitError, UsageError


def prompt(codes, directions="*-*", source="{source}", target="{target}"):
    names = {code: code for code in codes.split()}
    return Prompt(source=source, target=target, names=names, directions=(directions,))


NLLB = prompt(
    "eng_Latn deu_Latn kor_Hang pbt_Arab quy_Latn fuv_Latn ary_Arab arb_Arab yue_Hant zho_Hans "
    "zho_Hant nno_Latn nob_Latn tgl_Latn srp_Cyrl ind_Latn"
)
MBART = prompt("en_XX fr_XX de_DE ar_AR zh_CN pt_XX")
OPUS_ZH = prompt("cmn cmn_Hans cmn_Hant yue_Hant lzh", "eng-*", TAG, "")
OPUS_PT = prompt("pob por", "en-*", TAG, "")
OWN = prompt("pt_BR pt_PT de de_formal", "en-*", TAG, "")
GROUP = Prompt(directions=("zle-en",))


@pytest.mark.parametrize(
    ("model", "langs", "own", "usual"),
    [
        (NLLB, "en-de", "eng_Latn-deu_Latn", "en-de"),
        (NLLB, "eng_Latn-deu_Latn", "eng_Latn-deu_Latn", "en-de"),
        (NLLB, "ko-ps", "kor_Hang-pbt_Arab", "ko-ps"),
        (NLLB, "qu-ff", "quy_Latn-fuv_Latn", "qu-ff"),
        (NLLB, "ar-zh", "arb_Arab-zho_Hans", "ar-zh"),
        (NLLB, "zh_TW-no", "zho_Hant-nob_Latn", "zh_Hant-nb"),
        (NLLB, "tl-sr", "tgl_Latn-srp_Cyrl", "fil-sr"),
        (MBART, "en-fr", "en_XX-fr_XX", "en-fr"),
        (MBART, "ar_AR-de_DE", "ar_AR-de_DE", "ar-de"),
        (OPUS_ZH, "en-zh", "eng-cmn_Hans", "en-zh"),
        (OPUS_ZH, "en-zh_CN", "eng-cmn_Hans", "en-zh"),
        (OPUS_ZH, "en-zh_TW", "eng-cmn_Hant", "en-zh_Hant"),
        (OPUS_PT, "en-pt_BR", "en-pob", "en-pt_BR"),
        (OPUS_PT, "en-pt_PT", "en-por", "en-pt"),
        (OPUS_PT, "en-pt", "en-por", "en-pt"),
        (OWN, "en-pt_PT", "en-pt_PT", "en-pt_PT"),
        (OWN, "en-pt_AO", "en-pt_PT", "en-pt_PT"),
        (OWN, "en-pt", "en-pt_BR", "en-pt_BR"),
        (OWN, "en-de_formal", "en-de_formal", "en-de_formal"),
        (OWN, "en-de_AT", "en-de", "en-de"),
        (GROUP, "uk-en", "zle-en", "uk-en"),
        (Prompt(directions=("itc-eng",)), "it-en", "itc-eng", "it-en"),
    ],
)
def test_a_direction_is_found_and_shown_in_usual_codes(model, langs, own, usual):
    found = model.direction(langs)
    assert (str(found), str(model.usual_direction(found, langs))) == (own, usual)


@pytest.mark.parametrize(
    ("model", "langs"),
    [(NLLB, "en-sr_Latn"), (NLLB, "en-ms"), (MBART, "en-zh_TW"), (GROUP, "ru-de")],
)
def test_a_related_language_or_another_script_is_no_match(model, langs):
    with pytest.raises(UsageError, match="does not translate"):
        model.direction(langs)


@pytest.mark.parametrize("model", [NLLB, MBART, OPUS_PT, OWN])
def test_each_listed_direction_leads_to_one_of_its_own(model):
    count = len(model.names)
    found = {model.direction(str(each)) for each in model.all_directions()}
    assert len(found) == (count * (count - 1) if model.target else count)


@pytest.mark.parametrize(
    ("stated", "wanted"),
    [("nb-NO", "no"), ("no", "nb"), ("fil", "tl"), ("zh-TW", "zh_Hant"), ("de_AT@euro", "de")],
)
def test_a_catalogue_in_the_same_language_is_filled(stated, wanted):
    assert not is_original(("en", stated), ("en", wanted), "a.po")


@pytest.mark.parametrize(("stated", "wanted"), [("zh-TW", "zh"), ("sr@latin", "sr"), ("nn", "no")])
def test_a_catalogue_in_another_script_or_language_is_refused(stated, wanted):
    with pytest.raises(MtkitError, match=f"target language is {stated}"):
        is_original(("en", stated), ("en", wanted), "a.po")
