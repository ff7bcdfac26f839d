"""`mtkit translate-file`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from mtkit.cli import options as shared
from mtkit.cli.console import log
from mtkit.util.errors import MtkitError
from mtkit.util.progress import format_count


def translate_file(
    context: Context,
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="HTML, Markdown, MDX, PO, XLIFF, SRT, WebVTT, DOCX, JSON or text; or folders.",
        ),
    ],
    output: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="A file, or a folder for several; {lang} in it is the target language. By default "
            "page.de.html beside page.html.",
        ),
    ] = None,
    model: shared.Models = None,
    langs: Annotated[
        str | None,
        Option(metavar="SRC-TGT", help="The direction, or several: en-de,en-fr."),
    ] = None,
    update: Annotated[
        bool, Option("--update", help="Translate only what is new or changed, and keep edits.")
    ] = False,
    redo_fuzzy: Annotated[
        bool, Option("--redo-fuzzy", help="Translate a catalogue's fuzzy entries again.")
    ] = False,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="List the passages, worst first: JSON Lines, or .csv."),
    ] = None,
    memory: shared.Memories = None,
    glossary: shared.Terms = None,
    keep: shared.Keep = None,
    beam: shared.Beam = None,
    alpha: shared.Alpha = None,
    no_repeat: shared.NoRepeat = None,
    backend: shared.BackendName = None,
    half: shared.Half = True,
    fast: shared.Fast = False,
    int8: shared.Int8 = None,
    shortlist: shared.UseShortlist = None,
    prune: shared.Prune = None,
    cuda_graphs: shared.CudaGraphs = False,
    force: Annotated[
        bool, Option("--force", help="Replace files at --output, and discard their edits.")
    ] = False,
) -> None:
    """Translate the text of documents, and keep all else in them."""
    chosen = shared.search_options(context)

    from mtkit.api.documents import translate_files

    result = translate_files(
        files,
        output=output,
        model=model,
        force=force,
        update=update,
        redo_fuzzy=redo_fuzzy,
        report=report,
        **chosen,
    )
    for path, passages in result.translated.items():
        log.info("Wrote %s, with %s translated.", path, format_count(passages, "passage"))
    if result.unchanged:
        log.info("Found %s up to date.", format_count(len(result.unchanged), "file"))
    for path, skipped in result.skipped_fuzzy.items():
        log.info(
            "Skipped %s in %s. --redo-fuzzy translates them again.",
            *(format_count(skipped, "fuzzy translation"), path),
        )
    if result.copied:
        suffixes = Counter(path.suffix.lower() or path.name for path in result.copied)
        counts = ", ".join(f"{count} {suffix}" for suffix, count in suffixes.most_common())
        log.info("Copied %s untranslated: %s.", format_count(len(result.copied), "file"), counts)
        if ".json" in suffixes or ".txt" in suffixes:
            log.info(
                "To translate a .txt file, or JSON that looks like data, name the file itself."
            )
    if result.left_out:
        # Each name is shown once, so that a .DS_Store in every folder hides no other.
        examples = {path.name: str(path) for path in reversed(result.left_out)}
        names = ", ".join(sorted(examples.values()))
        log.warning("Left out %s: %s.", format_count(len(result.left_out), "path"), names)
    for message in result.failed.values():
        log.error("%s", message)
    if result.failed:
        count = format_count(len(result.failed), "file")
        raise MtkitError(f"{count} could not be translated or copied. The rest are written.")
