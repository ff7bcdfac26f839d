"""`mtkit prepare`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from mtkit.cli.console import log, print_table, suggest
from mtkit.errors import UsageError

if TYPE_CHECKING:
    from mtkit.data.prepared import Report

_RECIPE_FOR = {
    "demo": "demo",
    "multi30k-ende": "multi30k",
    "wmt14-ende": "big",
    "wmt14-enfr": "big-enfr",
}


class PrepareCommand(TyperCommand):
    """Lets `--train` take several paths, as a shell's wildcard gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        for arg in args:
            if spelt_out[-2:-1] == ["--train"] and not arg.startswith("-"):
                spelt_out.append("--train")
            spelt_out.append(arg)
        return super().parse_args(ctx, spelt_out)


def prepare(
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            help="demo, multi30k-ende, multi30k-enfr, wmt14-ende, wmt14-enfr, a YAML "
            "description, or a name for your own files.",
        ),
    ],
    langs: Annotated[
        str | None, Option(metavar="SRC-TGT", help="Your files' languages, such as en-de.")
    ] = None,
    train: Annotated[
        list[Path] | None,
        Option(metavar="PATH...", help="Your training text: `corpus` for corpus.en and corpus.de."),
    ] = None,
    valid: Annotated[
        Path | None, Option(metavar="PATH", help="Your validation text; else some is held out.")
    ] = None,
    test: Annotated[Path | None, Option(metavar="PATH", help="Your test text.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default data/NAME.")] = None,
    mirror: Annotated[
        str | None,
        Option(metavar="DIR|URL", envvar="MTKIT_MIRROR", help="Take the downloads from here."),
    ] = None,
    vocab_size: Annotated[
        int | None, Option(metavar="N", min=1, help="Pieces in the joint vocabulary.")
    ] = None,
    vocab_from: Annotated[
        Path | None,
        Option(metavar="DIR", help="Use the subwords of this model, run or prepared folder."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace a prepared folder.")] = False,
    json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Download, clean and encode parallel text."""
    from mtkit.data import prepare as stages
    from mtkit.data.description import describe_files, load_description
    from mtkit.data.vocabulary import borrow_subwords

    if vocab_size and vocab_from:
        raise UsageError("--vocab-from fixes the vocabulary, so leave out --vocab-size.")
    if langs or train or valid or test:
        if not (langs and train):
            raise UsageError("Your own files need both --langs and --train.")
        description, base = describe_files(langs, train, valid, test), Path()
    else:
        description, path = load_description(name)
        name, base = path.stem, path.parent
    if vocab_size:
        description = description.model_copy(update={"vocab_size": vocab_size})
    out = out or Path("data", name)
    subwords = borrow_subwords(vocab_from) if vocab_from else None

    report = stages.prepare(
        description, out, base=base, mirror=mirror, subwords=subwords, force=force
    )
    if json:
        print(report.model_dump_json(indent=2))
    else:
        _print_report(report)
    log.info("Prepared %s.", out)
    recipe = _RECIPE_FOR.get(name) or ("base" if report.kept > 1_000_000 else "multi30k")
    if name in _RECIPE_FOR and out == Path("data", name):
        suggest("train", recipe)
    else:
        suggest("train", recipe, f"data={out}", "--out", Path("runs", out.resolve().name))


def _print_report(report: "Report") -> None:
    counts = {
        "Training pairs read": report.read,
        **{f"  dropped, {reason}": count for reason, count in report.dropped.items() if count},
        "Training pairs kept": report.kept,
        "Validation pairs": report.valid_pairs,
        "Test pairs": report.test_pairs,
        "Subword pieces": report.vocab_size,
    }
    print_table([(label, f"{count:,}") for label, count in counts.items()], "<>")
