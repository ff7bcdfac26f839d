import ast
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, environment, error_of, finish, mtkit, start

LAYERS = ["text", "data", "scoring", "model", "decoding", "training", "interop", "cli"]


@pytest.mark.parametrize(
    "command", ["--help", "train --help", "prepare demo", "score {0} --ref {0} --paper"]
)
def test_commands_that_need_no_torch_import_none(command, data):
    importtime = [sys.executable, "-X", "importtime", "-m", "mtkit"]
    imported = finish(start(*command.format(data / "test.de").split(), command=importtime)).err
    assert " typer\n" in imported
    assert " torch\n" not in imported


def test_imports_point_one_way():
    for index, layer in enumerate(LAYERS[:-1]):
        forbidden = (*(f"mtkit.{later}" for later in LAYERS[index + 1 :]), "typer", "rich")
        forbidden += ("torch",) if index < LAYERS.index("model") else ()
        for path in (ROOT / "mtkit" / layer).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    names = [prefix + alias.name for alias in node.names]
                    assert not any(name.startswith(forbidden) for name in names), (path, names)


def test_the_wheel_brings_its_recipes():
    hatchling = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(Path.cwd())]
    finish(start(command=hatchling, cwd=ROOT))
    (wheel,) = Path().glob("*.whl")
    zipfile.ZipFile(wheel).extractall("site")
    code = "import mtkit.training.recipe as r, mtkit.data.description as d\n"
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
        ("average", "There is no run under runs/"),
        ("translate nothing.txt", "nothing.txt does not exist"),
        ("score . --ref .", ". is a folder"),
    ],
)
def test_a_missing_thing_exits_with_one(call, message):
    assert message in error_of(*call.split())
