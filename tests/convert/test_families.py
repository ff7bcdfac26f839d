"""Each published family, from raw text to raw text, against transformers."""

import json
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import families
import pytest
import torch
import transformers
from opus_stand_in import save_marian
from safetensors.torch import load_file
from support import error_of, finish, metrics, mtkit, start, write_corpus

from mtkit import Translator
from mtkit.convert import hub

# How transformers is told English to German: a prefix, or the source's code and the first output.
LANGUAGES = {
    "t5": "translate English to German: ",
    "madlad": "<2de> ",
    "m2m": ("en", "__de__"),
    "nllb": ("eng_Latn", "deu_Latn"),
    "nllb_saved_again": ("eng_Latn", "deu_Latn"),
    "mbart": ("en_XX", "de_DE"),
}


def make(family, pairs, **options):
    (folder := Path(family)).mkdir()
    getattr(families, family)(folder, pairs[:500], **options)
    return folder


def their_log_probs(folder, told, source, target):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer, forced = transformers.AutoTokenizer.from_pretrained(folder), []
    if isinstance(told, str):
        source = told + source
    else:
        tokenizer.src_lang, forced = told[0], tokenizer.convert_tokens_to_ids([told[1]])
    labels = [
        *forced,
        *tokenizer(target, add_special_tokens=False).input_ids,
        tokenizer.eos_token_id,
    ]
    inputs = torch.tensor([[model.config.decoder_start_token_id, *labels[:-1]]])
    logits = model(**tokenizer(source, return_tensors="pt"), decoder_input_ids=inputs).logits
    if model.config.model_type == "t5":  # its start token has a second job, and so two rows here
        logits = torch.cat([logits, logits[..., inputs[0, :1]]], dim=-1)
    return logits[0].log_softmax(-1)[range(len(labels)), labels].tolist()[len(forced) :]


@pytest.mark.parametrize("family", LANGUAGES)
def test_a_family_scores_as_in_transformers_searches_trains_and_exports(family, demo_pairs):
    folder, (source, target) = make(family, demo_pairs), demo_pairs[600]
    assert "logits match" in mtkit("import", folder, "--out", "model").err
    expected = their_log_probs(folder, LANGUAGES[family], source, target)
    native, pytorch = (
        Translator.load("model", langs="en-de", backend=x) for x in ("native", "pytorch")
    )
    for translator in (native, pytorch):
        found = translator.score([source], [target])[0].piece_log_probs[-len(expected) :]
        assert found == pytest.approx(expected, abs=1e-3)
    for options in ({"beam": 1, "align": True}, {"nbest": 2}, {"sample": True}):
        ours, reference = (each.search([source], **options)[0][0] for each in (native, pytorch))
        assert (ours.text, ours.alignment) == (reference.text, reference.alignment)
        assert not re.search("_|<[^2]|⁇", ours.text)  # MADLAD's <2de> is an ordinary piece

    write_corpus("mine", demo_pairs[:150])
    mtkit("prepare", "mine", "--langs=en-de", "--train=mine", "--vocab-from=model", "--trim-vocab")
    keys = [
        "train.steps=12",
        "train.batch_tokens=300",
        "train.lr=0.02",
        "train.warmup=2",
        "search.extra_length=2",
    ]
    mtkit("train", "finetune", "data=data/mine", "init=model", *keys)
    first, *_, last = metrics("runs/finetune", "valid_perplexity")
    assert last < 0.8 * first
    mtkit("average", "--best", 1)  # random weights may validate better before than after
    for library in ("ctranslate2", "huggingface"):
        assert "match the original's" in mtkit("export", "--to", library, "--out", library).err


def test_languages_are_named_by_ordinary_codes(demo_pairs):
    assert "cc-by-nc-4.0" in mtkit("import", make("nllb", demo_pairs), "--out", "model").err
    translator, line = Translator.load("model", beam=1), [demo_pairs[0][0]]
    found = [
        translator.search(line, langs=x)[0][0].score
        for x in ("en-de", "eng_Latn-deu_Latn", "en_US-de_DE", "en-fr")
    ]
    assert found[0] == found[1] == found[2] != found[3]
    assert translator.search([f">>fra<< {line[0]}"], langs="en-de")[0][0].score == found[3]
    Path("page.html").write_text('<html lang="en"><p>The dog.</p></html>')
    mtkit("translate-file", "page.html", "--model", "model", "--langs", "eng_Latn-deu_Latn")
    assert 'lang="de"' in Path("page.de.html").read_text()
    for flags in ([], ["--langs", "en-xx"]):
        assert "deu_Latn" in error_of("translate", "--model", "model", *flags, status=2)


@pytest.mark.parametrize(
    ("family", "file", "content", "message"),
    [
        ("mbart", "tokenizer_config.json", "{}", "is the first mBART"),
        ("m2m", "tokenization_small100.py", "", "is SMaLL-100"),
        ("m2m", "tokenizer_config.json", '{"tokenizer_class": "SMALL100Tokenizer"}', "SMaLL-100"),
    ],
)
def test_a_model_with_other_language_tokens_is_refused(family, file, content, message, demo_pairs):
    (make(family, demo_pairs) / file).write_text(content)
    assert message in error_of("import", family, "--out", "model")


def test_the_check_compares_the_language_tokens(demo_pairs):
    path = make("nllb", demo_pairs) / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"legacy_behaviour": True}))
    assert "languages' tokens elsewhere" in error_of("import", "nllb", "--out", "model")


@pytest.mark.parametrize("step", [1, -1])
def test_marian_with_two_scripts_imports(step, demo_pairs):
    """Its vocab.json has words that one side's SentencePiece model cannot spell."""
    han = {ord("a") + index: 0x4E00 + index for index in range(26)}
    pairs = [(x.lower().translate(han).replace(" ", ""), x)[::step] for x, _ in demo_pairs[:500]]
    assert "logits match" in mtkit("import", save_marian(Path("opus"), pairs), "--out", "model").err


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_shards_in_16_bits_keep_their_precision(dtype, demo_pairs):
    folder = make("nllb", demo_pairs, dtype=dtype, max_shard_size="10KB")
    assert len(list(folder.glob("model-*.safetensors"))) > 2
    mtkit("import", folder, "--out", "model", "--langs", "en-de")
    assert {each.dtype for each in load_file("model/model.safetensors").values()} == {dtype}
    expected = their_log_probs(folder, LANGUAGES["nllb"], *demo_pairs[0])
    (found,) = Translator.load("model", backend="native").score(*([x] for x in demo_pairs[0]))
    assert found.piece_log_probs[1:] == pytest.approx(expected, abs=1e-3)


def test_a_hub_name_is_converted_once_and_then_needs_neither_the_hub_nor_torch(
    demo_pairs, monkeypatch
):
    snapshot = Path(shutil.copytree(make("nllb", demo_pairs), "snapshots/0123456789abcdef"))
    monkeypatch.setattr(hub, "download", lambda name: snapshot)
    monkeypatch.setitem(sys.modules, "transformers", None)
    call = ["translate", "--model", "some-lab/tiny", "--langs", "en-de", "--beam", 1]
    first = mtkit(*call, stdin="The dog.")
    assert "revision 0123456789ab, has the licence cc-by-nc-4.0" in first.err
    shutil.rmtree(snapshot)
    Path("in").write_text("The dog.")
    again = finish(start(*call, "in", command=[sys.executable, "-X", "importtime", "-m", "mtkit"]))
    assert again.out == first.out
    assert [x for x in ("licence", " torch\n", "huggingface_hub") if x in again.err] == []
    assert "runs/tiny does not exist" in error_of("translate", "--model", "runs/tiny")


def test_a_new_language_gets_its_letters_and_starts_from_a_related_token(demo_pairs):
    mtkit("import", make("mbart", demo_pairs), "--out", "model")
    sentence = "Muž s červenou šiltovkou sedí na lavičce a dívá se na děti, které si hrají číslo"
    Path("new.en").write_text("".join(f"{source}\n" for source, _ in demo_pairs[:150]))
    Path("new.sk").write_text(
        "".join(f"{sentence} {'ř' * (i % 9)} {i}.\n" for i in range(150)), "utf-8"
    )
    prepare = ["prepare", "new", "--langs=en-sk", "--train=new", "--vocab-from=model", "--force"]
    with mock.patch("mtkit.data.vocabulary._SMALL", 0):  # so that this vocabulary is judged
        assert "Add --extend-vocab" in mtkit(*prepare).err
    assert "--extend-vocab" not in mtkit(*prepare, "--extend-vocab=60").err
    assert json.loads(Path("data/new/meta.json").read_text())["related"] == {"sk": "cs_CZ"}
    mtkit(
        "train",
        "finetune",
        "data=data/new",
        "init=model",
        "train.steps=1",
        "train.lr=1e-9",
        "train.new_piece_lr_scale=1",
        "search.extra_length=0",
    )
    old, new = (Translator.load(x).model.subwords for x in ("model", "runs/finetune"))
    assert new.decode(new.encode([sentence])[0]) == sentence
    before, after = (
        load_file(x + "/model.safetensors")["embedding.weight"]
        for x in ("model", "runs/finetune/checkpoints/step-1")
    )
    for name, origin in {"sk": "cs_CZ", "ř": "r", "de_DE": "de_DE", "e": "e"}.items():
        torch.testing.assert_close(
            after[new.pieces_named([name])], before[old.pieces_named([origin])]
        )


def test_t5_never_runs_in_fp16(demo_pairs):
    mtkit("import", make("t5", demo_pairs), "--out", "model")
    mtkit(
        "prepare",
        "mine",
        "--langs=en-de",
        "--train",
        write_corpus("mine", demo_pairs[:50]),
        "--vocab-from=model",
    )
    assert "overflows" in error_of(
        "train", "finetune", "data=data/mine", "init=model", "train.precision=fp16"
    )
