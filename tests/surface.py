"""What is public, read from the code. As a script, it writes docs/commands.md."""

import dataclasses
import inspect
from enum import EnumMeta
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer.main

import mtkit
from mtkit.cli.app import app
from mtkit.config.options import Options
from mtkit.config.recipe import Recipe
from mtkit.config.settings import RECIPES, Settings
from mtkit.data.description import Description

COMMANDS_PAGE = Path(__file__).parent.parent / "docs/commands.md"
_PUBLIC_METHODS = ("load", "translate", "search", "score", "translate_file")
_INTRODUCTION = """# Commands

<!-- `make docs` writes this page from the code. -->

`mtkit COMMAND --help` prints the same, and `mtkit --version` the version. Across commands:

| Option | Always means |
| --- | --- |
| `--out` | The folder or image that the command makes |
| `--output` | Where translations go |
| `--force` | Replace what is there. A folder that holds other files is never replaced. |
| `--json` | Print the results as JSON |
| `--model` | A model, a checkpoint, a run or a hub name |
| `--langs` | Source and target, as in `en-de` |
"""


def commands():
    return typer.main.get_command(app).commands


def commands_page():
    """Not from typer's own help, whose layout changes with its version."""
    lines = [_INTRODUCTION]
    for name, command in commands().items():
        parameters = sorted(command.params, key=lambda each: each.param_type_name)
        shown = [each for each in parameters if each.required or _is_argument(each)]
        usage = " ".join(
            x if each.required else f"[{x}]" for each in shown for x in [_spelling(each)]
        )
        lines += [f"## {name}\n\n`mtkit {name} {usage} [OPTIONS]`\n\n{command.help}\n"]
        lines += ["| Argument | Meaning |", "| --- | --- |"]
        for each in parameters:
            default = " On by default." * (each.default is True)
            spelling = _spelling(each).replace("|", r"\|")
            lines.append(f"| `{spelling}` | {each.help}{default} |")
        lines.append("")
    return "\n".join(lines)


def _is_argument(parameter):
    return parameter.param_type_name == "argument"


def _spelling(parameter):
    if _is_argument(parameter):
        return parameter.metavar.removesuffix("...") + "..." * (parameter.nargs < 0)
    return (
        f"{' / '.join(parameter.opts + parameter.secondary_opts)} {parameter.metavar or ''}".strip()
    )


def keys(schema, prefix=""):
    """Each dotted key, with its field."""
    for name, field in schema.model_fields.items():
        inner = [kind for kind in _kinds(field.annotation) if kind in Settings.__subclasses__()]
        if inner:
            yield from keys(inner[0], f"{prefix}{name}.")
        elif name != "generator":  # private: only the demo has one
            yield prefix + name, field


def promises():
    """One line for each thing that a program may rely on, so that additions break none."""
    for name, command in commands().items():
        arguments = [each for each in command.params if _is_argument(each)]
        for each in command.params:
            if each in arguments:
                spellings = [f"argument {arguments.index(each) + 1}"]
            else:
                spellings = [x + " VALUE" * (not each.is_flag) for x in each.opts]
                spellings += each.secondary_opts
            kinds = _kinds(inspect.signature(command.callback).parameters[each.name].annotation)
            traits = ["", *(x.value for kind in kinds if isinstance(kind, EnumMeta) for x in kind)]
            traits += ["optional"] * (not each.required)
            traits += ["repeatable"] * (each.multiple or each.nargs < 0)
            yield from (f"mtkit {name} {x} {trait}".strip() for x in spellings for trait in traits)

    for label, schema in {"recipe": Recipe, "dataset": Description, "option": Options}.items():
        for key, field in keys(schema):
            yield f"{label} {key}"
            if not field.is_required():
                yield f"{label} {key} defaults to {field.get_default(call_default_factory=True)}"
            for kind in _kinds(field.annotation):
                if get_origin(kind) is Literal:
                    yield from (f"{label} {key} takes {value}" for value in get_args(kind))
    yield from (f"built in {path.relative_to(RECIPES)}" for path in RECIPES.rglob("*.yaml"))

    for name in mtkit.__all__:
        kind = getattr(mtkit, name)
        yield f"python {name}"
        if dataclasses.is_dataclass(kind):
            yield from (f"python {name}.{field.name}" for field in dataclasses.fields(kind))
        for method in (method for method in vars(kind) if method in _PUBLIC_METHODS):
            for place, each in enumerate(
                inspect.signature(getattr(kind, method)).parameters.values()
            ):
                where = f"at {place}" if each.kind is each.POSITIONAL_OR_KEYWORD else "by name"
                yield f"python {name}.{method} takes {each.name} {where}"


def _kinds(annotation):
    yield annotation
    if get_origin(annotation) is not Literal:
        for inner in get_args(annotation):
            yield from _kinds(inner)


if __name__ == "__main__":
    COMMANDS_PAGE.write_text(commands_page(), "utf-8")
