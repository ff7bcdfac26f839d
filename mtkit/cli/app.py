"""The `mtkit` command."""

import os
from typing import Annotated

import typer

from mtkit import __version__
from mtkit.cli.attention import attention
from mtkit.cli.average import average
from mtkit.cli.console import reporting
from mtkit.cli.export import export
from mtkit.cli.import_ import import_
from mtkit.cli.plot import plot
from mtkit.cli.prepare import PrepareCommand, prepare
from mtkit.cli.score import score
from mtkit.cli.shortlist import shortlist
from mtkit.cli.train import train
from mtkit.cli.translate import translate

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=PrepareCommand)(prepare)
for command in (train, average, translate, score, plot, attention, export, shortlist):
    app.command()(command)
app.command("import")(import_)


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


def main() -> None:
    # OpenMP's threads spin while they wait. Beside another program that takes all their time.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    with reporting():
        app(prog_name="mtkit")
