"""`mtkit prepare`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mtkit.cli.console import log, print_table, printable, suggest
from mtkit.cli.options import Command

if TYPE_CHECKING:
    from mtkit.store.report import Example, Report

_RECIPE_FOR = {
    "demo": "demo",
    "multi30k-ende": "multi30k",
    "wmt14-ende": "big",
    "wmt14-enfr": "big-enfr",
}
_SHOWN_CORPORA, _SHOWN_EXAMPLES = 10, 2
_BY_THE_FILTER = ("copied", "misaligned", "cut_short", "other_numbers")
_LABELS = {"held_out": "  held out for validation"}


class PrepareCommand(Command):
    SEVERAL = ("--train", "--back-translated")


def prepare(
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            help="demo, multi30k-ende, multi30k-enfr, kftt-jaen, kftt-enja, wmt14-ende, "
            "wmt14-enfr, a YAML description, or a name for your own files.",
        ),
    ],
    langs: Annotated[
        list[str] | None,
        Option(metavar="SRC-TGT", help="Your files' languages: en-de, or en-de,en-fr."),
    ] = None,
    train: Annotated[
        list[Path] | None,
        Option(
            metavar="PATH...",
            help="Your training text: `corpus` for corpus.en and corpus.de, one file with both "
            "languages (TSV, CSV, xlsx, JSON Lines, Parquet, TMX, XLIFF, PO, MO, zip), or a folder "
            "of memories or catalogues.",
        ),
    ] = None,
    valid: Annotated[
        list[Path] | None,
        Option(
            metavar="PATH",
            help="Your validation text; else some is held out. Repeat it for more directions.",
        ),
    ] = None,
    test: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Your test text, likewise.")
    ] = None,
    trees: Annotated[
        bool, Option("--trees", help="For a parser: the paths hold trees in Penn format.")
    ] = False,
    columns: Annotated[
        str | None,
        Option(metavar="SRC,TGT", help="Their names or numbers. By default found by language."),
    ] = None,
    back_translated: Annotated[
        list[Path] | None,
        Option(metavar="PATH...", help="More training text, whose source a model wrote."),
    ] = None,
    weights: Annotated[
        str | None,
        Option(metavar="X,Y...", help="How often an epoch has each training path. By default 1."),
    ] = None,
    temperature: Annotated[
        float | None,
        Option(metavar="X", min=1, help="Evens out several directions' sizes. By default 5."),
    ] = None,
    language_filter: Annotated[
        bool, Option("--language-filter", help="Drop pairs with a side in another language.")
    ] = False,
    similarity_filter: Annotated[
        bool | None,
        Option(help="Drop pairs that are no translations. On by default, except for benchmarks."),
    ] = None,
    allow_suspect: Annotated[
        bool, Option("--allow-suspect", help="Go on with a corpus that looks swapped or shifted.")
    ] = False,
    audit: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write every training pair and its verdict, as TSV."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default data/NAME.")] = None,
    mirror: Annotated[
        str | None,
        Option(metavar="DIR|URL", envvar="MTKIT_MIRROR", help="Take the downloads from here."),
    ] = None,
    vocab_size: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Pieces in the joint vocabulary. By default it follows from the text.",
        ),
    ] = None,
    vocab_from: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Use the subwords of this model, hub name, run or prepared folder."
        ),
    ] = None,
    trim_vocab: Annotated[
        bool, Option("--trim-vocab", help="Of those, keep only the pieces that your text needs.")
    ] = False,
    extend_vocab: Annotated[
        int | None,
        Option(metavar="N", min=1, max=100_000, help="To those, add N pieces for a new language."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Replace a prepared folder and an audit file.")
    ] = False,
    json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Download, clean and encode parallel text."""
    from mtkit.api.prepare import prepare
    from mtkit.store.prepared import META_FILE

    report = prepare(
        name,
        langs=langs,
        train=train,
        valid=valid,
        test=test,
        trees=trees,
        columns=columns,
        back_translated=back_translated,
        weights=weights,
        temperature=temperature,
        language_filter=language_filter,
        similarity_filter=similarity_filter,
        allow_suspect=allow_suspect,
        audit=audit,
        out=out,
        mirror=mirror,
        vocab_size=vocab_size,
        vocab_from=vocab_from,
        trim_vocab=trim_vocab,
        extend_vocab=extend_vocab,
        force=force,
    )
    name, out = Path(name).stem, report.path
    if json:
        print(report.model_dump_json(indent=2))
    else:
        print_report(report)
        if not audit and any(map(report.dropped.get, _BY_THE_FILTER)):
            log.info("--audit FILE lists each pair that the filter dropped, for you to correct.")
    for warning in report.warnings:
        log.warning("%s", warning)
    log.info("Prepared %s.", out)
    recipe = _RECIPE_FOR.get(name, "auto")
    if trees:
        recipe = "parser" if report.kept > 30_000 else "gum"
    if name in _RECIPE_FOR and not vocab_from and out == Path("data", name):
        suggest("train", recipe)
    else:
        is_model = vocab_from and not (vocab_from / META_FILE).exists()
        start = ["finetune", f"init={vocab_from}"] if is_model else [recipe]
        suggest("train", *start, f"data={out}", "--out", Path("runs", out.resolve().name))


def print_report(report: "Report") -> None:
    counts = {
        "Training pairs read": report.read,
        **{
            _LABELS.get(reason, f"  dropped, {reason}"): count
            for reason, count in report.dropped.items()
            if count
        },
        "Training pairs kept": report.kept,
        "Validation pairs": report.valid_pairs,
        "  source also in training": report.valid_sources_in_train,
        "Test pairs": report.test_pairs,
        "  source also in training ": report.test_sources_in_train,
        "Subword pieces": report.vocab_size,
    }
    shown = [(label, f"{n:,}") for label, n in counts.items() if n or not label.startswith(" ")]
    print_table(shown, "<>")

    rows = [("Pieces", "mean", "median", "95%", "longest", "per word")]
    for side, lengths in (("source", report.source_lengths), ("target", report.target_lengths)):
        figures = str(lengths.median), str(lengths.p95), str(lengths.longest)
        rate = f"{lengths.pieces_per_word:.2f}{'' if lengths.has_words else ' per character'}"
        rows.append((side, f"{lengths.mean:.1f}", *figures, rate))
    print()
    print_table(rows, "<>>>>>")

    for corpus in report.corpora[:_SHOWN_CORPORA]:
        reasons = [reason for reason in corpus.examples if reason != "held_out"]
        if reasons or len(report.corpora) > 1:
            print(f"\n{printable(corpus.name)}: kept {corpus.kept:,} of {corpus.read:,}")
        for reason in reasons:
            for example in corpus.examples[reason][:_SHOWN_EXAMPLES]:
                _print_example(reason, example, corpus.name)


def _print_example(reason: str, example: "Example", corpus_name: str) -> None:
    heading = f"  {reason}, line {example.line:,}"
    if not corpus_name.startswith(example.file):
        heading += f" of {printable(example.file)}"
    if example.failed_side:
        heading += f": the {example.failed_side} looks like {example.looks_like}"
    # `repr` keeps a control character from reaching the terminal.
    print(f"{heading}\n    {example.source!r}\n    {example.target!r}")
