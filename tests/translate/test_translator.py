"""The kinds of search, from the command and from Python."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sacrebleu
import torch
from support import error_of, load_transformer, mtkit, peak_memory

from mtkit import MtkitError, Translator
from mtkit.backends.pytorch.backend import PyTorchBackend
from mtkit.model import weights
from mtkit.store.model import ModelSpec
from mtkit.store.run import find_model

ONE, TWO = "The dog sees a small cat.", "Today a woman has found the old book."


@pytest.fixture(autouse=True)
def model(trained, monkeypatch):
    monkeypatch.setenv("MTKIT_MODEL", str(trained))


@pytest.fixture(scope="module")
def translator(trained):
    return Translator.load(trained, device="cpu")


@pytest.fixture(scope="module")
def lines(trained):
    return (trained.parent / "data/test.en").read_text("utf-8").splitlines()


def translate(text, *args):
    return mtkit("translate", *args, stdin=text).out.split("\n")[:-1]


def test_python_gives_what_the_command_does(translator, lines):
    assert translator.translate(lines) == translate("\n".join(lines))
    assert translator.translate(iter([ONE, "", f"{ONE}\n{TWO}"]), beam=1) == translate(
        f"{ONE}\n\n{ONE} {TWO}", "--beam", 1
    )
    assert translator.translate([]) == []


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (ONE, {}, "not one string"),
        ([ONE, None], {}, "Line 2 is not"),
        (["\ud800"], {}, "Line 1 is not"),
        ([ONE], {"beams": 2}, "no option beams"),
        ([ONE], {"beam": 0}, "--beam is 0"),
        ([ONE], {"alpha": float("nan")}, "--alpha is nan"),
        ([ONE], {"beam": 2, "nbest": 3}, "--nbest 3 needs"),
        ([ONE], {"top_k": 2}, "need --sample"),
        ([ONE], {"int8": True}, "Translator.load"),
    ],
)
def test_a_wrong_call_from_python(translator, lines, options, message):
    with pytest.raises(MtkitError, match=message):
        translator.translate(lines, **options)


def test_threads_share_a_translator_and_its_cores(trained, translator, lines):
    calls = [(lines[start:], {"beam": 1 + start % 3}) for start in range(0, 100, 13)]
    expected = [translator.translate(text, **options) for text, options in calls]
    torch.set_num_threads(2)
    try:
        shared = Translator.load(trained, device="cpu")
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda x: shared.translate(x[0], **x[1]), calls)) == expected
        assert ThreadPoolExecutor(1).submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(1)


def test_nbest_lists(translator):
    rows = [row.split("\t") for row in translate(f"{ONE}\n\n{ONE} {TWO}", "--nbest", 6)]
    assert [int(row[0]) for row in rows] == [1] * 6 + [2] * 6 + [3] * 6
    one, two = translator.search([ONE, TWO], nbest=6)
    assert len({each.text for each in one}) == 6
    sums = sorted(
        ((a.score + b.score, f"{a.text} {b.text}") for a in one for b in two), reverse=True
    )
    assert [row[2] for row in rows[12:]] == [text for _, text in sums[:6]]
    (fields,) = map(json.loads, translate(ONE, "--nbest", 6, "--json"))
    assert [each["text"] for each in fields["nbest"]] == [row[2] for row in rows[:6]]
    assert fields["text"] == rows[0][2]


def test_an_ensemble_of_a_model_with_itself_equals_it(trained, translator, lines):
    alone, twice = (
        translator.search(lines),
        Translator.load([trained] * 2, device="cpu").search(lines),
    )
    assert [x.text for (x,) in twice] == [x.text for (x,) in alone]
    assert [x.score for (x,) in twice] == pytest.approx([x.score for (x,) in alone], abs=1e-4)


def test_an_ensemble_needs_the_same_subwords(trained, small):
    mtkit("train", *small, "train.steps=1")
    assert "--vocab-from" in error_of("translate", "--model", trained, "--model", "runs/demo")


def test_forced_scores_equal_search_scores(lines):
    Path("in").write_text("\n".join(lines))
    found = [json.loads(line) for line in translate("", "in", "--json", "--alpha", 0.8)]
    Path("out").write_text("\n".join(each["text"] for each in found), "utf-8")
    plain = translate("", "in", "--score", "out", "--alpha", 0.8)
    assert list(map(float, plain)) == pytest.approx([each["score"] for each in found], abs=1e-4)
    first = json.loads(translate("", "in", "--score", "out", "--json")[0])
    assert "".join(first["pieces"]).replace("▁", " ") == f" {found[0]['text']}</s>"
    assert sum(first["piece_log_probs"]) == pytest.approx(first["log_prob"])


def test_scoring_never_shifts_a_line():
    Path("given").write_text(f"\n{'Hund ' * 2000}\nDer Hund.\n")
    result = mtkit("translate", "--score", "given", "--json", stdin=f"\n{ONE}\n{ONE}\n")
    assert [json.loads(x)["score"] is None for x in result.out.splitlines()] == [False, True, False]
    assert "Line 2 has more than 1023 pieces" in result.err
    for text in (ONE, f"{ONE}\n" * 4):
        assert "number of lines" in error_of("translate", "--score", "given", stdin=text)


def test_samples_depend_on_the_seed_and_the_line_alone(lines, monkeypatch):
    text, flags = "\n".join([ONE] * 5 + lines[:30]), ["--sample", "--temperature", 1.5]
    first = translate(text, *flags)
    assert len(set(first[:5])) > 1
    assert translate(text, *flags, "--seed", 2) != first
    monkeypatch.setattr("mtkit.text.lines._CHUNK_BYTES", 100)
    assert translate(text, *flags) == first


def test_mbr_takes_the_sample_that_agrees_most(translator, lines):
    options = {"temperature": 1.5, "top_k": 9}
    samples = translator.search(lines[:8], sample=True, nbest=7, **options)
    for chosen, own in zip(translator.translate(lines[:8], mbr=7, **options), samples, strict=True):
        gains = {
            a.text: sum(sacrebleu.sentence_chrf(a.text, [b.text]).score for b in own) for a in own
        }
        assert gains[chosen] == pytest.approx(max(gains.values()))


@pytest.mark.parametrize("options", [{"int8": True}, {"shortlist": True}, {"fast": True}])
def test_a_fast_option_is_taken_and_changes_little(trained, translator, lines, options):
    fast, exact = (
        Translator.load(trained, backend="native", **options).search(lines),
        translator.search(lines),
    )
    assert sum(a.text == b.text for (a,), (b,) in zip(fast, exact, strict=True)) >= 95
    assert sum(a.score == b.score for (a,), (b,) in zip(fast, exact, strict=True)) <= 5


def test_a_batch_that_does_not_fit_is_halved(trained, lines, monkeypatch):
    translator = Translator.load(trained, device="cpu", backend="pytorch")
    expected, search = translator.translate(lines[:9]), PyTorchBackend._search

    def within_memory(self, options, batch):
        if len(batch) * options.beam > 8:
            raise torch.OutOfMemoryError
        return search(self, options, batch)

    monkeypatch.setattr(PyTorchBackend, "_search", within_memory)
    assert translator.translate(lines[:9], beam=4) == expected
    with pytest.raises(MtkitError, match="Lower --beam"):
        translator.translate(lines[:9], beam=9)


def changed_copy(trained, change=lambda tensors: None, **search):
    folder = find_model(trained)
    model, tensors = ModelSpec.read(folder), load_transformer(folder).state_dict()
    change(tensors)
    config = model.config.model_copy(
        update={"search": model.config.search.model_copy(update=search), "probe": ()}
    )
    copy = Path(tempfile.mkdtemp(dir="."))
    weights.save(ModelSpec(config, model.subwords), tensors, copy)
    return copy


def test_text_that_is_lost_gets_a_warning_with_its_line(trained, caplog):
    translator = Translator.load(changed_copy(trained, extra_length=0), protect=False)
    translator.translate(["", "The dog."], alpha=9)
    assert "Line 2: the translation is cut at its limit of 3" in caplog.text


def test_a_translation_that_reaches_its_limit_gets_more_room(trained, demo_pairs):
    lines = [source for source, _ in demo_pairs[9000:9040]]
    tight, whole = Translator.load(changed_copy(trained, extra_length=0)), Translator.load(trained)
    cut = [
        line
        for line, (best,) in zip(lines, tight.search(lines, protect=False, beam=1), strict=True)
        if best.warnings
    ]
    assert tight.translate(cut, beam=1) == whole.translate(cut, beam=5) != []


def test_an_ensemble_has_the_mean_of_its_members_probabilities(trained):
    other = changed_copy(trained, lambda tensors: tensors["decoder_norm.weight"].mul_(0.3))
    both = Translator.load([trained, other], device="cpu")
    ((best,),) = both.search([ONE], alpha=0)
    first, second, mean = (
        torch.tensor(each.score([ONE], [best.text])[0].piece_log_probs).exp()
        for each in (Translator.load(trained), Translator.load(other), both)
    )
    assert (first - second).abs().max() > 0.1
    torch.testing.assert_close(mean, (first + second) / 2, rtol=1e-3, atol=0)
    assert best.score == pytest.approx(mean.log().sum().item(), abs=1e-3)


def test_ten_times_the_input_takes_the_same_memory(monkeypatch):
    monkeypatch.setattr("mtkit.text.lines._CHUNK_BYTES", 1 << 15)
    monkeypatch.setattr("mtkit.api.lines._BLOCK_CHARACTERS", 1 << 15)
    peaks = []
    for count in (4, 40):
        Path("in").write_text((ONE + " " * 80_000 + "\n") * 4 * count)
        peaks.append(
            peak_memory(lambda: mtkit("translate", "in", "--beam=1", "--output=out", "--force"))
        )
    assert peaks[1] < peaks[0] + 300_000  # of 13,000,000 bytes


def test_translate_file_keeps_its_source_private_and_whole(translator):
    Path("page.html").write_text(page := f"<p>{ONE}</p>")
    Path("page.html").chmod(0o600)
    translator.translate_file("page.html", "out.html")
    assert Path("out.html").read_text("utf-8") == f"<p>{translator.translate([ONE])[0]}</p>"
    assert Path("out.html").stat().st_mode & 0o777 == 0o600
    with pytest.raises(MtkitError, match="so it stays"):
        translator.translate_file("page.html", "page.html", force=True)
    assert Path("page.html").read_text() == page


def test_the_glossary_may_be_several_files(translator):
    Path("a.tsv").write_text("en\tde\ndog\tWolf\n")
    Path("b.tsv").write_text("en\tde\ncat\tLuchs\n")
    (text,) = translator.translate([ONE], glossary=["a.tsv", Path("b.tsv")])
    assert "Wolf" in text
    assert "Luchs" in text
