"""Read a folder of memories and catalogues, such as a program's `locale`, as one corpus."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from mtkit.formats.corpus.columns import Columns, MissingLanguagesError
from mtkit.formats.corpus.pairs import UNIT_SUFFIXES, Block, File, read_one_file, read_translations
from mtkit.text.languages import COMPRESSED_SUFFIXES, identify, is_language_name, known_as
from mtkit.util.errors import MtkitError
from mtkit.util.progress import format_count

log = logging.getLogger(__name__)

_LOCALE = re.compile(r"[a-z]{2}([_-][A-Z]\w+)?")
_SAMPLE_MESSAGES = 1000


def files_at(path: Path) -> list[Path]:
    """List the memories and catalogues at any depth of a folder. A file stands for itself.

    Tables are left out, since those of a folder may hold anything.
    """
    if not path.is_dir():
        return [path]
    endings = tuple(kind + x for kind in UNIT_SUFFIXES for x in ("", *COMPRESSED_SUFFIXES))
    return sorted(
        file
        for file in path.rglob("*")
        if file.name.lower().endswith(endings)
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and not (file.suffix == ".mo" and file.with_suffix(".po").exists())  # its source
    )


def read_folder(
    folder: Path, columns: Columns, mark_bad_bytes: bool
) -> Iterator[tuple[str, Block]]:
    """Pass over the files of other languages, since a program's folder has them all."""
    paths, passed_over, langs = files_at(folder), 0, "-".join(columns.languages)
    original = _language_of_messages(paths, columns.languages)
    for path in paths:
        own_columns = replace(columns, unstated=(original, _language_in(path)))
        try:
            for block in read_one_file(File(path, str(path)), own_columns, mark_bad_bytes):
                yield str(path), block
        except MissingLanguagesError:
            passed_over += 1
    if passed_over == len(paths):
        raise MtkitError(f"{folder} has no TMX, XLIFF, PO or MO file in {langs}. Correct --langs.")
    if passed_over:
        log.info(
            "%s: passing over %s without %s.", folder, format_count(passed_over, "file"), langs
        )


def _language_of_messages(paths: list[Path], wanted: tuple[str, str]) -> str:
    """Tell which language gettext's catalogues translate from, if it is English or a wanted one.

    They seldom state it, and a catalogue for en_AU would otherwise pass as German to English.
    """
    catalogues = (path for path in paths if {".po", ".mo"} & set(path.suffixes))
    messages = (text for path in catalogues for text, _ in read_translations(path, wanted[1]) or ())
    sample = " ".join(islice(messages, _SAMPLE_MESSAGES))
    if not sample:
        return ""
    likeliest = next(iter(identify(sample)))
    return next((code for code in (*wanted, "en") if known_as(code) == likeliest), "")


def _language_in(path: Path) -> str:
    """Find the locale in de/LC_MESSAGES/app.po, de/app.po or de.po. Many headers leave it empty."""
    if path.parent.name == "LC_MESSAGES":
        return path.absolute().parents[1].name
    names = (path.name.partition(".")[0], path.parent.name)
    return next((x for x in names if _LOCALE.fullmatch(x) and is_language_name(x[:2])), "")
