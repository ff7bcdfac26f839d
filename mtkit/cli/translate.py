"""`mtkit translate`"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from mtkit.cli.console import log, suggest
from mtkit.cli.streams import is_stdin, json_line, open_blocks, open_output, write_lines
from mtkit.text.languages import PARSING
from mtkit.text.lines import Reading, read_lines
from mtkit.util import progress
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import check_file_replaceable

if TYPE_CHECKING:
    from mtkit.translate.translator import Translation


def _count(help: str) -> Any:
    return Option(metavar="N", help=help)


def _number(help: str) -> Any:
    return Option(metavar="X", help=help)


def translate(
    context: Context,
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="Raw text. By default standard input.")
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR",
            help="A model, checkpoint, run or hub name; repeat it for an ensemble. By default "
            "MTKIT_MODEL, else the newest run.",
        ),
    ] = None,
    langs: Annotated[
        str | None, Option(metavar="SRC-TGT", help="The direction, if the model has several.")
    ] = None,
    beam: Annotated[int | None, _count("Beam size; 1 is greedy. By default the model's.")] = None,
    alpha: Annotated[float | None, _number("Length penalty. By default the model's.")] = None,
    nbest: Annotated[int | None, _count("Print N translations of each line, with scores.")] = None,
    split: Annotated[bool, Option(help="Translate each sentence of a line by itself.")] = True,
    protect: Annotated[
        bool, Option(help="Keep tags, placeholders, addresses and capitals.")
    ] = True,
    glossary: Annotated[
        Path | None, Option(metavar="FILE", help="Terms to use: TSV, CSV, xlsx, TBX or OmegaT's.")
    ] = None,
    no_repeat: Annotated[int | None, _count("Let no run of N pieces occur twice.")] = None,
    backend: Annotated[
        str | None,
        Option(metavar="NAME", help="native or pytorch. By default the fastest that can."),
    ] = None,
    half: Annotated[bool, Option(help="Multiply in 16 bits on a GPU.")] = True,
    fast: Annotated[
        bool, Option("--fast", help="Use the approximations that suit the model and device.")
    ] = False,
    int8: Annotated[bool | None, Option(help="Multiply in 8 bits on a CPU.")] = None,
    shortlist: Annotated[bool | None, Option(help="Consider only likely output pieces.")] = None,
    prune: Annotated[float | None, _number("Drop hypotheses whose log P trails by X.")] = None,
    sample: Annotated[bool, Option("--sample", help="Draw translations at random.")] = False,
    mbr: Annotated[int | None, _count("Of N samples, take the one most like the rest.")] = None,
    temperature: Annotated[float | None, _number("Of sampling. By default 1.")] = None,
    top_k: Annotated[int | None, _count("Sample from the N likeliest pieces.")] = None,
    top_p: Annotated[float | None, _number("Sample from the pieces that make up X.")] = None,
    seed: Annotated[int | None, _count("Of sampling. By default 1.")] = None,
    score: Annotated[
        Path | None,
        Option(metavar="FILE", help="Do not translate: score this file's translations."),
    ] = None,
    align: Annotated[
        bool, Option("--align", help="With --json: add word alignments from cross attention.")
    ] = False,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="By default standard output.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the file at --output.")] = False,
    json: Annotated[bool, Option("--json", help="Print a JSON object for each line.")] = False,
) -> None:
    """Translate raw text, line for line."""
    from mtkit.config.options import Options

    given = context.params.items()
    chosen = {name: x for name, x in given if name in Options.model_fields and x is not None}
    options = Options().updated(chosen)  # before torch loads, so that a mistake shows at once
    if align and (score or not json):
        raise UsageError("--align adds to the translations of --json.")
    if score and (nbest or beam or glossary or options.samples or prune or shortlist or no_repeat):
        raise UsageError("--score searches for nothing. Leave out the options of search.")
    if score and is_stdin(score):
        raise UsageError("--score takes a file. Only the source text may be standard input.")
    if output:
        check_file_replaceable(output, "--output", force)
    for path in (file, score):
        if path and not is_stdin(path) and not path.exists():  # before the model takes its time
            raise MtkitError(
                f"{path} does not exist. Check the path, or run: echo TEXT | mtkit translate"
            )

    from mtkit.translate.translator import Translator

    translator = Translator.load(model, **chosen)
    direction = translator.segmenter(options).direction
    source, target = (Reading((code,)) for code in direction)
    # Read a file through first: bad input then fails before any output, and the bar has an end.
    total, given_total = _count_lines(file, source), _count_lines(score, target)
    if score and None not in (total, given_total) and total != given_total:
        raise _unequal(file, score)

    reference = _reference_beside(file, direction.target, output)

    with ExitStack() as stack:
        blocks = stack.enter_context(open_blocks(file, source))
        is_typed = is_stdin(file) and sys.stdin.isatty()
        if is_typed:
            log.info("Type a line and press Enter. Ctrl-D ends.")
        sink = stack.enter_context(open_output(output))
        task = progress.Task("Scoring" if score else "Translating", "lines", total)
        if not (is_typed or sink.isatty()):  # a bar would tangle with the text
            stack.enter_context(progress.display(task))
        if score:
            targets = read_lines(score, target)
            for block in blocks:
                paired = [target for _, target in zip(block, targets, strict=False)]
                if len(paired) < len(block):
                    raise _unequal(file, score)
                scores = translator.score_block(block, paired, task)
                rows = (json_line(asdict(s)) if json else f"{s.score:.6f}" for s in scores)
                write_lines(sink, rows)
            if next(targets, None) is not None:
                raise _unequal(file, score)
        else:
            for block in blocks:
                first = int(task.done) + 1
                found = translator.search_block(block, task)
                write_lines(sink, _formatted(found, first, bool(nbest), json))

    lines = progress.format_count(task.done, "line")
    log.info("Wrote the results for %s to %s.", lines, output or "standard output")
    if not (is_typed or json or score or nbest):
        trees = ["--trees"] * (direction == PARSING)
        suggest("score", output or "HYP", "--ref", reference or "REF", *trees)


def _formatted(
    lines: list[list["Translation"]], first: int, lists: bool, json: bool
) -> Iterator[str]:
    def fields(translation: "Translation") -> dict[str, Any]:
        return {name: value for name, value in vars(translation).items() if value is not None}

    for number, found in enumerate(lines, first):
        if json:
            nbest = {"nbest": list(map(fields, found))} if lists else {}
            yield json_line(fields(found[0]) | nbest)
        elif lists:
            yield from (f"{number}\t{each.score:.6f}\t{each.text}" for each in found)
        else:
            yield found[0].text


def _reference_beside(file: Path | None, language: str, output: Path | None) -> Path | None:
    """Never our own output: that is `output`, or a file that the shell has just emptied."""
    path = file.parent / f"{file.stem}.{language}" if file else None
    return path if path and path != output and path.is_file() and path.stat().st_size else None


def _count_lines(path: Path | None, reading: Reading) -> int | None:
    quietly = replace(reading, quiet=True)
    return sum(1 for _ in read_lines(path, quietly)) if path and path.is_file() else None


def _unequal(file: Path | None, translations: Path) -> MtkitError:
    return MtkitError(
        f"{file or 'Standard input'} and {translations} differ in their number of lines. "
        "Give one translation for each line."
    )
