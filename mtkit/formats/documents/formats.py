"""The formats of whole documents: which one a file has, and how to open it."""

import re
from collections.abc import Collection, Sequence
from importlib import import_module
from pathlib import Path, PurePath

from mtkit.formats.documents.base import Document
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import check_file_replaceable

# Each format's module, class and suffixes. A module and its library are imported on first use.
FORMATS = {
    "html": ("html", "Html", ".html .htm .xhtml"),
    "markdown": ("markdown", "Markdown", ".md .markdown"),
    "po": ("po", "Po", ".po .pot"),
    "xliff": ("xliff", "Xliff", ".xlf .xliff .sdlxliff .mqxliff"),
    "srt": ("subtitles", "Srt", ".srt"),
    "vtt": ("subtitles", "WebVtt", ".vtt"),
    "docx": ("docx", "Docx", ".docx"),
    "json": ("json", "Json", ".json .arb"),
    "html-fragment": ("html", "HtmlFragment", ""),
    "xml-fragment": ("html", "XmlFragment", ""),
}
SUFFIXES = {suffix: name for name, (*_, all_) in FORMATS.items() for suffix in all_.split()}

_LARGEST_FILE = 300_000_000  # of any format; most have a lower limit
_OPENINGS = {
    "xliff": r"\A(?=<)[\s\S]{0,500}<xliff\b",
    "html": r"(?i)\A(?=<)[\s\S]{0,500}(?<![^\n>])<(!doctype html|html)\b|\A<(!doctype html|html)\b",
    "vtt": r"\AWEBVTT\b",
    "srt": r"\A\d+ *\n\d+:\d\d:\d\d[,.]\d+ *-->",
    "po": r'(?m)^msgid ".*"\n(".*"\n)*msg(str|id_plural) "',
    "docx": r"\APK\x03\x04",
    "json": r'\A\{ *\n\s*"[^"\n]*" *:',
    "markdown": r"(?m)\A---\n\w+:|\A#{1,2} \w.*\n\n|^```\w*$",
}


def format_of(name: str) -> str | None:
    """By the suffix."""
    return SUFFIXES.get(PurePath(name).suffix.lower())


def looks_like_document(name: str, first_lines: Sequence[str]) -> str | None:
    """The format that a file's name or first lines suggest."""
    text = "\n".join(line[:500].rstrip("\r\n") for line in first_lines[:50]).lstrip("\ufeff \n")
    found = (format for format, opening in _OPENINGS.items() if re.search(opening, text))
    return format_of(name) or next(found, None)


def check_output(source: Path, output: Path, option: str, force: bool) -> None:
    """Refuse to replace a file without `force`, and the source even with it."""
    if output.is_file() and source.exists() and output.samefile(source):
        raise UsageError(f"{output} is the source, {source}. Choose another {option}.")
    check_file_replaceable(output, option, force)


def read_document(path: Path, languages: tuple[str, str]) -> Document:
    if not path.is_file():
        raise MtkitError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > _LARGEST_FILE:
        raise MtkitError(f"{path} has more than {_LARGEST_FILE:,} bytes. Split it.")
    return open_document(path.read_bytes(), str(path), languages)


def open_document(
    content: bytes,
    name: str,
    languages: tuple[str, str],
    format: str | None = None,
    *,
    ignore_tags: Collection[str] = (),
) -> Document:
    """`ignore_tags` names the elements of an xml-fragment that are kept whole."""
    if format and format not in FORMATS:
        raise UsageError(f"{format} is not a format. Choose one of: {', '.join(FORMATS)}.")
    if not (format := format or format_of(name)):
        raise MtkitError(
            f"{name} has no suffix of a known format. Rename it to one of: {' '.join(SUFFIXES)}"
        )
    module, kind, _ = FORMATS[format]
    adapter = getattr(import_module(f"mtkit.formats.documents.{module}"), kind)
    extra = [ignore_tags] if format == "xml-fragment" else []
    document: Document = adapter(content, name, languages, *extra)
    return document
