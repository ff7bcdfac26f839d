"""Write docs/commands.md from the code."""

from pathlib import Path
from typing import Literal, get_args, get_origin

import typer.main

from mtkit.cli.app import app
from mtkit.config.settings import Settings

COMMANDS_PAGE = Path(__file__).parent.parent / "docs/commands.md"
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
            spelling = _spelling(each).replace("|", r"\|")
            lines.append(f"| `{spelling}` | {each.help}{_default(each)} |")
        lines.append("")
    return "\n".join(lines)


def _default(parameter):
    if parameter.default is True:
        return " On by default."
    return f" By default `{parameter.default}`." if parameter.default else ""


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


def _kinds(annotation):
    yield annotation
    if get_origin(annotation) is not Literal:
        for inner in get_args(annotation):
            yield from _kinds(inner)


if __name__ == "__main__":
    COMMANDS_PAGE.write_text(commands_page(), "utf-8")
