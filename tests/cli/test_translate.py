import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest
import sacrebleu
import torch
from safetensors.torch import load_file
from support import environment, error_of, finish, mtkit, start

from mtkit.store.run import checkpoint_path, checkpoint_steps, find_model

ONE, TWO = "The dog sees a small cat.", "Today a woman has found the old book."


@pytest.fixture
def run(trained):
    return Path(shutil.copytree(trained, "runs/trained"))


def translate(text, *args):
    return mtkit("translate", *args, stdin=text).out.split("\n")[:-1]


def test_the_grammar_is_learned(run, trained):
    mtkit("average")
    result = mtkit("translate", trained.parent / "data/test.en")
    references = (trained.parent / "data/test.de").read_text("utf-8").splitlines()
    assert sacrebleu.corpus_bleu(result.out.splitlines(), [references]).score > 80
    assert "with runs/trained/model" in result.err


def test_line_for_line(run):
    one, two = translate(ONE) + translate(TWO)
    lines = ["", TWO, " \t", ONE.replace(" a ", "\ra\u2028"), f"{ONE} {TWO}", "<s> [bold] 猫", ONE]
    out = translate("\n".join(lines))
    assert out[:5] == ["", two, "\t", one, f"{one} {two}"]
    assert out[5]
    assert out[6:] == [one]
    assert translate(f"{ONE} {TWO}", "--no-split") != [f"{one} {two}"]
    assert translate("") == []


def test_a_long_sentence_is_translated_in_parts_with_a_warning(run):
    result = mtkit("translate", "--beam", 1, stdin=f"{ONE}\n{'the dog ' * 600}\n{ONE}\n")
    first, long, last = result.out.splitlines()
    assert first == last
    assert len(long.split()) > 10
    assert "Line 2: a sentence has more than 250 pieces" in result.err


def test_json_and_the_search_flags(run):
    (plain, blank), (penalised,) = (
        [json.loads(line) for line in translate(text, "--json", "--beam", 1, "--alpha", alpha)]
        for text, alpha in ((f"{ONE}\n\n", 0), (ONE, 1))
    )
    assert blank == {"text": "", "score": 0, "warnings": [], "confidence": 1, "match": 0}
    assert plain["text"] == penalised["text"]
    assert plain["score"] < penalised["score"] < 0


def test_output_is_whole_or_absent_and_is_not_overwritten(run):
    assert "line 2: byte 0x81" in error_of("translate", "--output", "out", stdin=b"ok\n\x81\n")
    assert sorted(path.name for path in Path().iterdir()) == [".out.mtkit-partial", "runs"]
    mtkit("translate", "--output", "out", stdin=ONE)
    assert sorted(path.name for path in Path().iterdir()) == ["out", "runs"]
    assert "--force" in error_of("translate", "--output", "out", stdin=TWO)
    assert Path("out").read_text("utf-8").splitlines() == translate(ONE)


def test_a_pipe_gets_its_answer_under_any_locale_and_may_close(run):
    env = environment(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    process = start("translate", stdin=subprocess.PIPE, env=env)
    for line in ("The kings see the girl.", "ü"):
        print(line, file=process.stdin, flush=True)
        assert [process.stdout.readline().rstrip("\n")] == translate(line)
    process.stdout.close()  # as `| head` does
    print(ONE, file=process.stdin, flush=True)
    assert process.wait(60) == 0
    assert process.stderr.read().count("\n") == 1


def test_a_terminal(run):
    keyboard, terminal = pty.openpty()
    process = start("translate", stdin=terminal)
    os.write(keyboard, f"{ONE}\n\x04".encode())
    assert finish(process).out.splitlines() == translate(ONE)


def test_an_average_that_the_run_has_left_behind_is_not_used(small):
    mtkit("train", *small, "average.choose=best")
    mtkit("average")
    assert "Warning: runs" not in mtkit("translate", stdin="").err
    mtkit("train", *small, "train.steps=31")
    assert "has trained on since its average" in mtkit("translate", stdin="").err
    assert find_model(None).parent.name == "checkpoints"


def test_the_hint_never_names_the_output_as_the_reference(run):
    Path("a.en").write_text(ONE)
    for content in ("", "Ein Hund."):
        Path("a.de").write_text(content)
        assert ("--ref a.de" in mtkit("translate", "a.en").err) == bool(content)


def test_a_model_folder_is_complete(run):
    expected = translate(ONE)
    shutil.move(find_model(run), "alone")
    shutil.rmtree("runs")
    assert translate(ONE, "--model", "alone") == expected


def test_how_the_model_is_found(run, monkeypatch):
    assert find_model(None).parent == run / "checkpoints"
    newer = Path(shutil.copytree(run, "runs/a"))
    (newer / "run.json").touch()
    mtkit("average")
    assert find_model(None) == newer / "model"
    monkeypatch.setenv("MTKIT_MODEL", str(run))
    mtkit("average")
    assert find_model(None) == run / "model"
    assert "nowhere does not exist" in error_of("translate", "--model", "nowhere")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", lambda old: old[:-99], "model.safetensors is damaged"),
        ("model.safetensors", lambda old: old[:-99] + bytes(99), "model.safetensors is damaged"),
        ("subwords.model", lambda old: old.replace(b"Hund", b"Mund"), "does not belong"),
        ("subwords.model", None, "subwords.model is missing"),
        ("config.json", None, "config.json is missing"),
        ("config.json", lambda old: old[:50], "config.json is damaged"),
        ("config.json", lambda old: old.replace(b'ff": 256', b'ff": 8'), "does not fit"),
        ("config.json", lambda old: old.replace(b'version": 3', b'version": 9'), "Upgrade mtkit"),
    ],
)
def test_a_damaged_model(run, name, damage, message):
    path = find_model(run) / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert message in error_of("translate", "--model", path.parent, stdin=ONE)


@pytest.mark.parametrize("choice", ["--last", "--best"])
def test_the_average_is_the_mean_of_the_right_checkpoints(run, choice):
    steps = checkpoint_steps(run)
    config = checkpoint_path(run, steps[-2]) / "config.json"
    fields = json.loads(config.read_text())
    config.write_text(json.dumps(fields | {"validation": {"score": 0, "perplexity": 9}}))
    shutil.copytree(checkpoint_path(run, steps[-1]), checkpoint_path(run, 7))
    mtkit("average", run, choice, 2, "--out", "mean")

    chosen = json.loads(Path("mean/config.json").read_text())["steps"]
    assert (chosen == steps[-2:]) == (choice == "--last")
    parts = [load_file(checkpoint_path(run, step) / "model.safetensors") for step in chosen]
    expected = {name: (parts[0][name] + parts[1][name]) / 2 for name in parts[0]}
    torch.testing.assert_close(load_file("mean/model.safetensors"), expected)
    assert "--force" in error_of("average", run, "--out", "mean")
