"""Models in and out, against the other libraries' own results."""

import json
import shutil
from pathlib import Path

import ctranslate2
import pytest
import sentencepiece
import torch
import transformers
from opus_stand_in import save_marian
from support import (
    ROOT,
    T5_LIKE,
    error_of,
    load_transformer,
    metrics,
    mtkit,
    random_model,
    write_corpus,
)

from mtkit import Translator
from mtkit.convert import to_ctranslate2, to_huggingface
from mtkit.model import weights
from mtkit.store.model import ModelSpec
from mtkit.store.run import find_model


@pytest.fixture(scope="module")
def lines(demo_pairs):
    return [source for source, _ in demo_pairs[9000:9030]]


@pytest.fixture(scope="module")
def opus(tmp_path_factory, demo_pairs):
    return save_marian(tmp_path_factory.mktemp("opus"), demo_pairs[:500])


def in_transformers(folder):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def greedy_in_transformers(folder, lines, **options):
    model, tokenizer = in_transformers(folder)
    outputs = model.generate(
        **tokenizer(lines, return_tensors="pt", padding=True), num_beams=1, **options
    )
    return [" ".join(x.split()) for x in tokenizer.batch_decode(outputs, skip_special_tokens=True)]


def greedy_in_ctranslate2(folder, lines, **options):
    source, target = (
        sentencepiece.SentencePieceProcessor(model_file=f"{folder}/{side}.spm")
        for side in ("source", "target")
    )
    found = ctranslate2.Translator(folder).translate_batch(
        source.encode(lines, out_type=str), beam_size=1, **options
    )
    return [target.decode(each.hypotheses[0]) for each in found]


def test_a_trained_model_translates_alike_in_both(trained, lines):
    expected = Translator.load(trained, device="cpu").translate(lines, beam=1)
    mtkit("export", trained, "--to", "ctranslate2", "--out", "ct2")
    mtkit("export", trained, "--to", "huggingface", "--out", "hf")
    assert greedy_in_ctranslate2("ct2", lines) == expected
    assert greedy_in_ctranslate2("ct2", lines, use_vmap=True) == expected
    assert greedy_in_transformers("hf", lines) == expected
    card = Path("hf/README.md").read_text("utf-8")
    assert all(x in card for x in ("pairs: ", "batch_tokens: 400", "has chrF ", "|nc:6|"))
    assert "--force" in error_of("export", trained, "--to", "huggingface", "--out", "hf")
    mtkit("export", trained, "--to", "huggingface", "--out", "hf", "--force")
    assert "holds other files" in error_of(
        "export", trained, "--to", "huggingface", "--out", "ct2", "--force"
    )


@pytest.mark.parametrize("name", ["adam", "tuned", "both", "t5"])
def test_an_export_names_no_file_or_folder_of_the_users_and_is_as_private_as_the_model(name):
    stored = shutil.copytree(ROOT / "tests/released/0.2.0" / name, Path("private-run"))
    find_model(stored).chmod(0o700)
    mtkit("export", stored, "--to", "huggingface", "--out", "hf")
    texts = Path("hf/README.md").read_text("utf-8") + Path("hf/config.json").read_text("utf-8")
    assert [x for x in ("train.en", "train.de", "published", "private-run") if x in texts] == []
    assert Path("hf").stat().st_mode & 0o777 == 0o700


def random_folder(trained, **shape):
    model = ModelSpec.read(find_model(trained))
    transformer = random_model(len(model.subwords), **shape)
    Path("model").mkdir()
    config = model.config.model_copy(update={"model": transformer.shape, "probe": ()})
    weights.save(ModelSpec(config, model.subwords), transformer.state_dict(), Path("model"))


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface"])
@pytest.mark.parametrize(
    ("shape", "refused_by"),
    [
        ({"norm": "post", "activation": "gelu", "d_model": 15, "heads": 3}, ""),
        ({"norm": "pre", "output_bias": True}, ""),
        ({"norm": "pre", "positions": "learned"}, ""),
        ({"norm": "post", "positions": "learned"}, "huggingface"),
        (T5_LIKE, ""),
        (T5_LIKE | {"gated": True, "activation": "swish", "tied_output": False}, ""),
        ({"positions": "rotary"}, "huggingface"),
        ({"d_k": 2}, "huggingface ctranslate2"),
    ],
)
def test_each_shape_passes_its_check_or_is_refused_with_the_reason(trained, to, shape, refused_by):
    random_folder(trained, **shape)
    result = mtkit("export", "model", "--to", to, "--out", "out", status=int(to in refused_by))
    assert ("train with" if to in refused_by else "match the original's") in result.err.lower()
    assert Path("out").exists() != (to in refused_by)


@pytest.mark.parametrize("to", ["ctranslate2", "huggingface"])
def test_a_wrong_conversion_is_caught_and_writes_nothing(trained, to, monkeypatch):
    monkeypatch.setattr(to_huggingface, "hidden_order", lambda *_: None)
    monkeypatch.setitem(to_ctranslate2._ACTIVATIONS, "relu", "GELU")
    assert "failed its check" in error_of("export", trained, "--to", to, "--out", "out")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("config", [{}, {"scale_embedding": False, "activation_function": "relu"}])
def test_import_then_export_gives_transformers_own_results(demo_pairs, lines, config):
    save_marian(Path("opus"), demo_pairs[:500], **config)
    mtkit("import", "opus", "--out", "model")
    mtkit("export", "model", "--to", "huggingface", "--out", "again")
    texts, logits = [*lines[:4], f">>deu<< {lines[0]}", "ﬁve ²"], []
    for folder in ("opus", "again"):
        model, tokenizer = in_transformers(folder)
        targets = [target for _, target in demo_pairs[:6]]
        logits.append(
            model(**tokenizer(texts, text_target=targets, return_tensors="pt", padding=True)).logits
        )
    torch.testing.assert_close(*logits, atol=1e-4, rtol=0)

    translator = Translator.load("model", device="cpu", beam=1, protect=False)
    for text, ours in zip(texts, translator.translate(texts), strict=True):
        limit = min(len(tokenizer(text.removeprefix(">>deu<< ")).input_ids) + 100, 128)
        for folder in ("opus", "again"):
            assert greedy_in_transformers(
                folder, [text], min_new_tokens=1, max_new_tokens=limit
            ) == [ours]


def renamed(opus, change):
    path = Path(shutil.copytree(opus, "theirs"), "vocab.json")
    vocabulary = json.loads(path.read_text())
    path.write_text(json.dumps({change(x, i): i for x, i in vocabulary.items()}))
    return vocabulary


def test_a_few_pieces_that_vocab_json_lacks_are_no_obstacle(opus):
    renamed(opus, lambda x, i: f"{x}!" if len(x) > 3 and "▁" in x and i % 8 == 0 else x)
    assert "match the original's" in mtkit("import", "theirs", "--out", "model").err


def test_a_vocab_json_of_another_model_is_refused(opus):
    renamed(opus, lambda x, i: x if "<" in x else f"{x}!")
    assert "vocab.json does not fit" in error_of("import", "theirs", "--out", "model")


def test_a_character_that_only_vocab_json_has_keeps_its_id(opus):
    vocabulary = renamed(opus, lambda x, i: "ø" if x == ">>deu<<" else x)
    mtkit("import", "theirs", "--out", "model")
    subwords = ModelSpec.read(Path("model")).subwords
    assert subwords.decode(subwords.encode(["dog ø"])[0]) == "dog ø"
    ours, theirs = (
        load_transformer("model").embedding.weight,
        in_transformers("theirs")[0].model.shared.weight,
    )
    torch.testing.assert_close(
        ours[subwords.pieces_named(["ø"])[0]].sort()[0], theirs[vocabulary[">>deu<<"]].sort()[0]
    )


def test_an_export_given_as_a_model_gets_the_right_advice(trained):
    for library, advice in (
        ("ctranslate2", "is a CTranslate2 model"),
        ("huggingface", "mtkit import"),
    ):
        mtkit("export", trained, "--to", library, "--out", library)
        assert advice in error_of("translate", "--model", library)


@pytest.mark.parametrize("has_bad_output", [False, True])
def test_the_older_layout_of_published_models(opus, has_bad_output):
    """A pickle with every copy of the embedding, and the search's settings in config.json."""
    old = shutil.copytree(opus, Path("old"))
    state = in_transformers(opus)[0].state_dict()
    if has_bad_output:
        state["lm_head.weight"] = torch.randn_like(state["lm_head.weight"])
    torch.save(state, old / "pytorch_model.bin")
    for name in ("model.safetensors", "generation_config.json"):
        (old / name).unlink()
    keys = {"num_beams": 6, "max_length": 512, "static_position_embeddings": True}
    (old / "config.json").write_text(
        json.dumps(json.loads((old / "config.json").read_text()) | keys)
    )

    assert ("Ignoring it" in mtkit("import", old, "--out", "from-old").err) == has_bad_output
    mtkit("import", opus, "--out", "from-new")
    ours, expected = (load_transformer(name) for name in ("from-old", "from-new"))
    torch.testing.assert_close(ours.state_dict(), expected.state_dict())
    assert ModelSpec.read(Path("from-old")).config.search.beam == 6


@pytest.mark.parametrize("library", ["ctranslate2", "huggingface"])
def test_an_export_replaces_its_own_folder_but_not_a_clone(trained, library):
    call = ["export", trained, "--to", library, "--out", "out", "--force"]
    mtkit(*call)
    mtkit(*call)
    Path("out/.git").mkdir()
    assert "also holds .git" in error_of(*call)


def test_an_imported_model_is_fine_tuned_and_exported(opus, demo_pairs, lines):
    mtkit("import", opus, "--out", "model")
    assert "no shortlist" in error_of("translate", "--model", "model", "--shortlist", status=2)
    write_corpus("mine", demo_pairs[:200])
    mtkit("prepare", "mine", "--langs", "en-de", "--train", "mine", "--vocab-from", "model")
    keys = ["train.steps=40", "train.batch_tokens=300", "train.lr=0.01", "train.warmup=2"]
    mtkit("train", "finetune", "data=data/mine", "init=model", *keys)
    start, *_, end = metrics("runs/finetune", "valid_perplexity")
    assert end < start / 2
    tuned = "runs/finetune/checkpoints/step-40"
    mtkit("export", tuned, "--to", "ctranslate2", "--out", "ct2")
    expected = Translator.load(tuned, device="cpu").translate(lines[:5], beam=1)
    found = greedy_in_ctranslate2("ct2", lines[:5], max_decoding_length=100)
    assert [text[:40] for text in found] == [text[:40] for text in expected]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("source.spm", None, "cannot be loaded"),
        ("model.safetensors", "cut", "cannot be loaded"),
        ("config.json", None, "has no config.json"),
        ("config.json", '{"model_type": "gpt2"}', "is a gpt2 model"),
    ],
)
def test_what_cannot_be_imported(opus, name, content, message):
    path = Path(shutil.copytree(opus, "theirs"), name)
    path.write_text(content) if content else path.unlink()
    assert message in error_of("import", "theirs", "--out", "out")
    assert not Path("out").exists()
