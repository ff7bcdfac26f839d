"""`mtkit translate`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from mtkit.api.streams import is_stdin
from mtkit.cli import options as shared
from mtkit.cli.console import log, suggest
from mtkit.cli.options import count, number
from mtkit.text.languages import PARSING
from mtkit.util.errors import UsageError
from mtkit.util.processes import keep_freed_memory
from mtkit.util.progress import format_count


def translate(
    context: Context,
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="Raw text. By default standard input.")
    ] = None,
    model: shared.Models = None,
    langs: shared.Langs = None,
    beam: shared.Beam = None,
    alpha: shared.Alpha = None,
    nbest: Annotated[int | None, count("Print N translations of each line, with scores.")] = None,
    split: shared.Split = True,
    protect: shared.Protect = True,
    keep: shared.Keep = None,
    glossary: shared.Terms = None,
    memory: shared.Memories = None,
    no_repeat: shared.NoRepeat = None,
    backend: shared.BackendName = None,
    half: shared.Half = True,
    cuda_graphs: shared.CudaGraphs = False,
    fast: shared.Fast = False,
    int8: shared.Int8 = None,
    shortlist: shared.UseShortlist = None,
    prune: shared.Prune = None,
    sample: Annotated[bool, Option("--sample", help="Draw translations at random.")] = False,
    mbr: Annotated[int | None, count("Of N samples, take the one most like the rest.")] = None,
    temperature: Annotated[float | None, number("Of sampling. By default 1.")] = None,
    top_k: Annotated[int | None, count("Sample from the N likeliest pieces.")] = None,
    top_p: Annotated[float | None, number("Sample from the pieces that make up X.")] = None,
    seed: Annotated[int | None, count("Of sampling. By default 1.")] = None,
    score: Annotated[
        Path | None,
        Option(metavar="FILE", help="Do not translate: score this file's translations."),
    ] = None,
    align: Annotated[
        bool, Option("--align", help="With --json: add word alignments from cross attention.")
    ] = False,
    devices: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Share FILE among N processes, one on each GPU."),
    ] = None,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="By default standard output. A stopped job resumes."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the file at --output.")] = False,
    json: Annotated[bool, Option("--json", help="Print a JSON object for each line.")] = False,
) -> None:
    """Translate raw text, line for line."""
    chosen = shared.search_options(context)
    if align and (score or not json):
        raise UsageError("--align needs --json, and does not go with --score.")
    if score and any([nbest, beam, glossary, memory, sample, mbr, prune, shortlist, no_repeat]):
        raise UsageError("--score searches for nothing. Leave out the options of search.")
    if score and is_stdin(score):
        raise UsageError("--score takes a file. Only the source text may be standard input.")

    from mtkit.api.lines import translate_lines

    keep_freed_memory()
    result = translate_lines(
        file,
        model=model,
        output=output,
        force=force,
        score=score,
        json=json,
        devices=devices,
        **chosen,
    )
    lines = format_count(result.lines, "line")
    log.info("Wrote the results for %s to %s.", lines, output or "standard output")
    if file and not (json or score or nbest):
        is_bare = chosen.get("split") is False and chosen.get("protect") is False
        _suggest_scoring(file, output, result.direction, is_bare)


def _suggest_scoring(
    file: Path, output: Path | None, direction: tuple[str, str], is_bare: bool
) -> None:
    """Only if a reference lies beside the source. An empty one is the shell's new output."""
    reference = file.parent / f"{file.stem}.{direction[1]}"
    if reference != output and reference.is_file() and reference.stat().st_size:
        suggest("score", output or "HYP", "--ref", reference, *["--trees"] * (direction == PARSING))
        if not is_bare and direction != PARSING:
            log.info("For a benchmark, use `mtkit evaluate`, or add --no-split --no-protect.")
