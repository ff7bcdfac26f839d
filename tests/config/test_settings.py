from pathlib import Path

import pytest
from support import error_of

from mtkit.config.recipe import Recipe, find_recipe, load_recipe
from mtkit.config.settings import RECIPES
from mtkit.data.description import DATASETS, load_description

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(30))


def built_in(name, *overrides):
    return load_recipe(find_recipe(name), overrides)


@pytest.mark.parametrize(
    ("name", "sizes", "dropout", "steps", "averaged", "data"),
    [
        ("base", (512, 2048, 8), 0.1, 100_000, (5, 1500), "wmt14-ende"),
        ("big", (1024, 4096, 16), 0.3, 300_000, (20, 600), "wmt14-ende"),
        ("base-enfr", (512, 2048, 8), 0.1, 100_000, (5, 1500), "wmt14-enfr"),
        ("big-enfr", (1024, 4096, 16), 0.1, 300_000, (20, 600), "wmt14-enfr"),
    ],
)
def test_the_papers_recipes(name, sizes, dropout, steps, averaged, data):
    recipe = built_in(name)
    model, train, search = recipe.model, recipe.train, recipe.search
    assert (model.d_model, model.d_ff, model.heads) == sizes
    assert (model.encoder_layers, model.decoder_layers, model.norm) == (6, 6, "post")
    assert (model.dropout, train.steps, recipe.data.name) == (dropout, steps, data)
    assert (recipe.average.checkpoints, recipe.average.every) == averaged
    assert (recipe.average.compare, train.noise, train.schedule) == (False, 0, "inverse_sqrt")
    assert (train.optimizer, train.beta1, train.beta2, train.epsilon) == ("adam", 0.9, 0.98, 1e-9)
    assert (train.batch_tokens, train.label_smoothing) == (25_000, 0.1)
    assert (train.weight_decay, train.clip_norm, train.cooldown) == (0, None, 0)
    assert (search.beam, search.alpha, search.extra_length) == (4, 0.6, 50)


def test_the_default_shape_and_search_are_the_base_models():
    default, base = Recipe(data="data/wmt14-ende"), built_in("base")
    assert (default.model, default.search) == (base.model, base.search)


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_resolved_recipe_reads_back_the_same(path):
    recipe = built_in(f"recipes/{path.name}", "data=a: #ü", "train.minutes=null")
    Path("resolved.yaml").write_text(recipe.to_yaml(), encoding="utf-8")
    assert load_recipe(Path("resolved.yaml")) == recipe
    assert recipe.data == Path("a: #ü")


@pytest.mark.parametrize("path", sorted(DATASETS.glob("*.yaml")), ids=lambda path: path.stem)
def test_built_in_datasets_use_each_download_and_nothing_else(path):
    description, _ = load_description(path.stem)
    used = {name for corpus in description.corpora for name in corpus.files}
    assert description.generator or used == {download.name for download in description.downloads}


def test_extends_finds_a_neighbour_first_and_yaml_guesses_nothing():
    Path("sub").mkdir()
    Path("sub/big.yaml").write_text("data: no\ntrain: {lr: 1e-3, steps: 10_000}\n")
    Path("sub/mine.yaml").write_bytes("extends: big.yaml\r\ntrain.steps: 010\r\n".encode("utf-16"))
    recipe = built_in("sub/mine.yaml", "model.heads=4")
    assert (recipe.data, recipe.train.lr, recipe.train.steps) == (Path("no"), 0.001, 10)
    assert (recipe.model.heads, recipe.model.d_model) == (4, 512)


def test_a_file_may_extend_the_built_in_of_its_own_name():
    Path("big.yaml").write_text("extends: big\nseed: 5\n")
    assert built_in("big.yaml") == built_in("big", "seed=5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "data: x\nmodel:\n  d_modle: 8",
            "r.yaml, line 3: unknown key model.d_modle. Did you mean model.d_model?",
        ),
        ("data: x\ndropout: 0.1", "line 2: unknown key dropout. Did you mean model.dropout?"),
        ("data: x\ntrain:\n  steps: many", "line 3: train.steps is 'many'"),
        ("data: x\ntrain:\n  lr: nan", "line 3: train.lr is 'nan'"),
        ("data: x\nmodel: 3", "line 2: model takes keys of its own"),
        ("data: x\nmodel:\n  heads: 7", "line 2: model.heads (7) does not divide"),
        ("data: x\nseed: 1\nseed: 2", "line 3: seed is set twice"),
        ("data: x\nmodel:\n\theads: 2", "r.yaml, line 3"),
        ("data: x\n" + "a." * 500 + "b: 1", "r.yaml, line 2: unknown key a."),
        ("seed: 1", "r.yaml: the key data is missing"),
        ("", "r.yaml must hold lines of the form"),
        ("extends: r.yaml", "r.yaml is neither a file nor a built-in"),
        ("extends: bgi", "Built in: ablations, auto, base"),
        ("data: &a [*a]", "r.yaml cannot be read as YAML"),
        (f"{ALIASES}data: *a30", "aliases repeat"),
        (f"a: &a {'x' * 1000}\ndata: [{'*a,' * 1000}]", "line 1: aliases repeat"),
        ("data: x\n[a, b]: 1", "line 2: a list or mapping is no key"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_recipe_names_its_line_and_remedy(text, message):
    Path("r.yaml").write_text(text)
    assert message in error_of("train", "r.yaml")
    assert not Path("runs").exists()


def test_an_alias_repeats_a_value():
    Path("r.yaml").write_text("data: x\nmodel: {encoder_layers: &n 3, decoder_layers: *n}")
    assert built_in("r.yaml").model.decoder_layers == 3


def test_recipes_that_extend_each_other():
    Path("a.yaml").write_text("extends: b.yaml")
    Path("b.yaml").write_text("extends: a.yaml")
    assert "a.yaml extends itself" in error_of("train", "a.yaml")


@pytest.mark.parametrize(
    ("override", "message"),
    [("train.step=5", "Did you mean train.steps?"), ("steps", "KEY=VALUE"), ("seed=-1", "seed is")],
)
def test_a_bad_override_is_a_wrong_call(override, message):
    assert message in error_of("train", "base", override, status=2)
