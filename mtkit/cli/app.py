"""The `mtkit` command."""

from typing import Annotated

import typer

from mtkit import __version__
from mtkit.cli.attention import attention
from mtkit.cli.average import average
from mtkit.cli.evaluate import evaluate
from mtkit.cli.export import export
from mtkit.cli.import_ import import_
from mtkit.cli.options import Command
from mtkit.cli.plot import plot
from mtkit.cli.prepare import PrepareCommand, prepare
from mtkit.cli.runs import runs
from mtkit.cli.score import score
from mtkit.cli.serve import ServeCommand, serve
from mtkit.cli.shortlist import shortlist
from mtkit.cli.synthetic import back_translate, distil
from mtkit.cli.train import train
from mtkit.cli.translate import translate
from mtkit.cli.translate_file import translate_file

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_CLASSES = {"prepare": PrepareCommand, "serve": ServeCommand}
for command in (
    *(prepare, train, average, translate, score, evaluate, translate_file, serve, runs, plot),
    *(attention, distil, back_translate, shortlist, export, import_),
):
    name = command.__name__.strip("_").replace("_", "-")
    # A summary that is given is wrapped in the list of commands, and any other is cut short.
    app.command(name, cls=_CLASSES.get(name, Command), short_help=command.__doc__)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mtkit {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Machine translation with the Transformer: prepare, train, average, translate, score."""
