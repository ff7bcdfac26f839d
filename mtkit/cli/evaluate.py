"""`mtkit evaluate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from mtkit.cli import score as shared
from mtkit.cli.console import print_table, printable

if TYPE_CHECKING:
    from mtkit.scoring.tables import Table


def evaluate(
    runs: Annotated[
        list[Path] | None,
        Argument(
            metavar="RUN...",
            help="Runs, or folders of runs; by default runs/. The first is the baseline.",
        ),
    ] = None,
    test: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="test or valid of the prepared data, or news for your files news.en and news.de. "
            "Repeat it for several.",
        ),
    ] = None,
    tokenize: shared.Tokenize = None,
    metric: shared.Metrics = None,
    paper: shared.Paper = False,
    lowercased: shared.Lowercased = False,
    comet: shared.CometModel = None,
    format: Annotated[
        Literal["text", "markdown", "latex", "csv", "json"],
        Option(metavar="NAME", help="text, markdown, latex, csv or json."),
    ] = "text",
) -> None:
    """Score runs on their test sets, and compare them."""
    from mtkit.api import evaluate as api

    evaluation = api.evaluate(
        runs,
        test=test,
        tokenize=tokenize,
        metric=metric or (),
        paper=paper,
        lowercased=lowercased,
        comet=comet,
    )
    if format == "text":
        print_evaluation(evaluation.table())
    else:
        print(evaluation.format(format), end="")


def print_evaluation(table: "Table") -> None:
    print_table(table.rows, table.align)
    print("", *map(printable, table.notes), sep="\n")
