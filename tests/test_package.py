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
    "parsing",
    "config",
    "store",
    "formats",
    "scoring",
    "data",
    "native",
    "model",
    "backends",
    "convert",
    "memory",
    "translate",
    "server",
    "training",
    "api",
    "cli",
]
WITH_TORCH = (
    "mtkit.parsing.positions",
    "mtkit.parsing.constraint",
    "mtkit.model.",
    "mtkit.backends.pytorch.",
    "mtkit.convert.",
    "mtkit.training.",
)


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "train --help",
        "prepare demo",
        "score {0} --ref {0} --paper",
        "translate {0} --model {1} --fast",
        "runs {1}",
    ],
)
def test_commands_that_need_no_torch_import_none(command, data):
    importtime = [sys.executable, "-X", "importtime", "-m", "mtkit"]
    imported = finish(
        start(
            *command.format(data / "test.de", ROOT / "tests/released/0.1.0/adam").split(),
            command=importtime,
        )
    ).err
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
        forbidden += ["fastapi", "starlette", "uvicorn"] * (layer != "server")
        forbidden += ["typer", "rich"] * (layer != "cli")
        assert [name for name in names if name.startswith(tuple(forbidden))] == [], module


def test_no_modules_import_each_other():
    graph = {
        module: {each for name in names for each in (name, name.rpartition(".")[0])} & set(MODULES)
        for module, names in MODULES.items()
    }
    order = list(TopologicalSorter(graph).static_order())  # it raises on a cycle
    assert order.index("mtkit.model.attention") < order.index("mtkit.cli.app")


def test_without_a_compiler_the_wheel_builds_with_its_files_and_says_that_it_is_slower():
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-build-isolation",
        "--no-deps",
        "--no-index",
    ]
    finish(start(ROOT, command=build, env=environment(CC="false", CXX="false")))
    (wheel,) = Path().glob("*.whl")
    zipfile.ZipFile(wheel).extractall("site")
    for name in ("recipes/big.yaml", "recipes/datasets/wmt14-enfr.yaml", "server/page/script.js"):
        assert Path("site/mtkit", name).is_file()
    # Without `site`, an editable install cannot take the wheel's place.
    command, env = (
        [sys.executable, "-S", "-m", "mtkit"],
        environment(PYTHONPATH=":".join(["site", *sys.path])),
    )
    assert (
        "Built in: ablations, auto, base"
        in finish(start("train", "none", command=command, env=env), 1).err
    )
    released = ROOT / "tests/released/0.1.0"
    arguments = ["translate", released / "data/test.en", "--model", released / "adam"]
    result = finish(start(*arguments, command=command, env=env))
    assert "without its compiled module, so it is slower" in result.err
    assert result.out == mtkit(*arguments).out


def test_ctrl_c_while_the_command_loads_prints_no_traceback():
    Path("typer.py").write_text("raise KeyboardInterrupt")
    assert finish(start("--help", env=environment(PYTHONPATH=".")), 130).err == ""


def test_a_control_character_in_a_files_name_does_not_reach_the_terminal():
    name = "a\x1b[2Jb.de"
    assert "a\\x1b[2Jb.de does not exist" in error_of("translate", name)
    Path(name).write_text("Ein Hund.\n")
    assert "a\\x1b[2Jb.de " in mtkit("score", name, "--ref", name).out


def test_an_option_that_is_given_twice_gets_a_warning():
    model = ROOT / "tests/released/0.1.0/adam"
    result = mtkit("translate", "--model", model, "--langs", "en-fr", "--langs=en-de")
    assert "--langs is given more than once" in result.err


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
        ("prepare multi30k", "Built in: demo, kftt-enja"),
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
