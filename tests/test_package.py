import ast
import sys
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from support import ROOT, environment, error_of, finish, mtkit, start

LAYERS = [
    "util",
    "text",
    "config",
    "store",
    "scoring",
    "corpus",
    "data",
    "model",
    "backends",
    "convert",
    "documents",
    "translate",
    "training",
    "cli",
]
WITH_TORCH = ("mtkit.model.", "mtkit.backends.pytorch.", "mtkit.convert.", "mtkit.training.")


@pytest.mark.parametrize(
    "command", ["--help", "train --help", "prepare demo", "score {0} --ref {0} --paper"]
)
def test_commands_that_need_no_torch_import_none(command, data):
    importtime = [sys.executable, "-X", "importtime", "-m", "mtkit"]
    imported = finish(start(*command.format(data / "test.de").split(), command=importtime)).err
    assert " typer\n" in imported
    assert " torch\n" not in imported


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): list(imports_of(path))
    for path in (ROOT / "mtkit").rglob("[!_]*.py")
}


def test_imports_point_one_way():
    for module, names in MODULES.items():
        layer = module.split(".")[1]
        index = LAYERS.index(layer)  # it raises for a loose module at the top
        forbidden = [f"mtkit.{later}." for later in LAYERS[index + 1 :]]
        forbidden += ["torch"] * (not module.startswith(WITH_TORCH))
        forbidden += ["typer", "rich"] * (layer != "cli")
        assert [name for name in names if name.startswith(tuple(forbidden))] == [], module


def test_no_modules_import_each_other():
    graph = {
        module: {each for name in names for each in (name, name.rpartition(".")[0])} & set(MODULES)
        for module, names in MODULES.items()
    }
    order = list(TopologicalSorter(graph).static_order())  # it raises on a cycle
    assert order.index("mtkit.model.attention") < order.index("mtkit.cli.app")


def test_the_wheel_brings_its_recipes():
    hatchling = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(Path.cwd())]
    finish(start(command=hatchling, cwd=ROOT))
    (wheel,) = Path().glob("*.whl")
    zipfile.ZipFile(wheel).extractall("site")
    code = "import mtkit.config.recipe as r, mtkit.data.description as d\n"
    code += "print(r.find_recipe('big'), d.load_description('wmt14-enfr')[1])"
    process = start(code, command=[sys.executable, "-c"], env=environment(PYTHONPATH="site"))
    recipes = Path("site/mtkit/recipes").resolve()
    assert finish(process).out == f"{recipes}/big.yaml {recipes}/datasets/wmt14-enfr.yaml\n"


@pytest.mark.parametrize(
    "call",
    [
        "nonsense",
        "score",
        "translate --beam 0",
        "translate --score a --nbest 2",
        "translate a --score -",
        "average --last 1 --best 1",
        "prepare x --langs en-de",
        "prepare x --langs english --train a",
    ],
)
def test_a_wrong_call_exits_with_two(call):
    result = mtkit(*call.split(), status=2)
    assert "Error: " in result.err
    assert not result.out


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("prepare multi30k", "Built in: demo, multi30k-ende"),
        ("prepare multi30k-ende --mirror nowhere", "The mirror has no nowhere/"),
        (
            "train small.yaml",
            "small.yaml is neither a file nor a built-in name. Did you mean small?",
        ),
        ("average", "There is no run under runs/"),
        ("translate nothing.txt", "nothing.txt does not exist"),
        ("score . --ref .", ". is a folder"),
    ],
)
def test_a_missing_thing_exits_with_one(call, message):
    assert message in error_of(*call.split())
