"""`mtkit translate-file`"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from mtkit.cli import options as shared
from mtkit.cli.console import log
from mtkit.util import progress
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import atomic_file, check_file_replaceable, write_bytes

_SETTINGS = (
    "package*.json",
    "[tj]sconfig*.json",
    "composer.json",
    "manifest.json",
    "*.schema.json",
)


def translate_file(
    context: Context,
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="HTML, Markdown, PO, XLIFF, SRT, WebVTT, DOCX or JSON; or folders.",
        ),
    ],
    output: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="A file, or a folder for several. By default page.de.html beside page.html.",
        ),
    ] = None,
    model: shared.Models = None,
    langs: shared.Langs = None,
    glossary: shared.Terms = None,
    beam: shared.Beam = None,
    alpha: shared.Alpha = None,
    no_repeat: shared.NoRepeat = None,
    backend: shared.BackendName = None,
    half: shared.Half = True,
    fast: shared.Fast = False,
    int8: shared.Int8 = None,
    shortlist: shared.UseShortlist = None,
    prune: shared.Prune = None,
    force: Annotated[bool, Option("--force", help="Replace files at --output.")] = False,
) -> None:
    """Translate the text of documents, and keep all else in them."""
    chosen = shared.search_options(context)
    for path in files:
        if not path.exists():
            raise MtkitError(f"{path} does not exist. Check the path.")

    from mtkit.cli.job import warn_of_no_match
    from mtkit.formats.documents.formats import read_document
    from mtkit.translate.translator import Translator

    translator = Translator.load(model, **chosen)
    segmenter = translator.segmenter(translator.options)
    plan: dict[Path, tuple[Path, bool]] = {}
    for path in files:
        place = _place(path, output, len(files) > 1, segmenter.direction.target)
        for source, target, is_document in _contents(path, place):
            check_file_replaceable(target, "--output", force)
            if plan.setdefault(target, (source, is_document))[0] != source:
                raise UsageError(
                    f"{plan[target][0]} and {source} would both become {target}. Translate them "
                    "apart."
                )

    failures = 0
    for target, (source, is_document) in plan.items():
        if not is_document:
            with atomic_file(target) as temporary:
                shutil.copy(source, temporary)
            continue
        try:
            document = read_document(source, segmenter.direction)
            with progress.track("Translating", "passages", len(document.units)) as task:
                write_bytes(
                    target, translator.translate_document(document, task, translator.options)
                )
        except MtkitError as error:
            if len(plan) == 1:
                raise
            log.error("%s", error)
            failures += 1
        else:
            log.info(
                "Wrote %s, with %s translated.",
                target,
                progress.format_count(len(document.units), "passage"),
            )
    if failures:
        raise MtkitError(
            f"{progress.format_count(failures, 'file')} could not be translated. The rest are "
            "written."
        )
    if segmenter.glossary and not segmenter.glossary.has_matched:
        warn_of_no_match(glossary)


def _place(path: Path, output: Path | None, is_one_of_several: bool, language: str) -> Path:
    if path.is_dir():
        name = path.resolve().name
        default = path.resolve().with_name(f"{name}.{language}")
    else:
        name = _output_name(path).name
        default = path.with_name(f"{path.stem}.{language}{Path(name).suffix}")
    if output and (is_one_of_several or (output.is_dir() and not path.is_dir())):
        return output / name
    return output or default


def _contents(path: Path, place: Path) -> Iterator[tuple[Path, Path, bool]]:
    """Each file, where it goes, and whether it is translated. A folder's other files are copied."""
    from mtkit.formats.documents.formats import SUFFIXES, format_of

    if not path.is_dir():
        yield path, place, True
        return
    if place.resolve().is_relative_to(path.resolve()):
        raise UsageError(f"{place} lies in {path}. Choose an --output outside it.")
    names = (each.relative_to(path) for each in sorted(path.rglob("*")) if each.is_file())
    visible = [
        name for name in names if not any(part.startswith((".", "~$")) for part in name.parts)
    ]
    documents = {
        name for name in visible if format_of(name.name) and not any(map(name.match, _SETTINGS))
    }
    if not documents:
        raise MtkitError(f"{path} holds no document. Those end in: {' '.join(SUFFIXES)}")
    yield from ((path / name, place / _output_name(name), name in documents) for name in visible)


def _output_name(path: Path) -> Path:
    return path.with_suffix(".po") if path.suffix == ".pot" else path
