"""The formats of whole documents: which one a file has, and how to open it."""

import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any

from mtkit.formats.documents.base import MAX_PACKED_BYTES, Context, Document
from mtkit.formats.documents.markdown.site import generator_of
from mtkit.util.errors import MtkitError, UsageError

# Each format's module, class and suffixes. A module and its library are imported on first use.
FORMATS = {
    "html": ("html", "Html", ".html .htm .xhtml"),
    "markdown": ("markdown.document", "Markdown", ".md .markdown"),
    "mdx": ("markdown.document", "Mdx", ".mdx"),
    "text": ("text", "PlainText", ".txt"),
    "po": ("po", "Po", ".po .pot"),
    "xliff": ("xliff", "Xliff", ".xlf .xliff .sdlxliff .mqxliff"),
    "srt": ("subtitles", "Srt", ".srt"),
    "vtt": ("subtitles", "WebVtt", ".vtt"),
    "docx": ("docx", "Docx", ".docx"),
    "json": ("json", "Json", ".json .arb"),
    "html-fragment": ("html", "HtmlFragment", ""),
    "xml-fragment": ("html", "XmlFragment", ""),
}
SUFFIXES = {suffix: name for name, (*_, suffixes) in FORMATS.items() for suffix in suffixes.split()}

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
    """The format that a file's suffix stands for."""
    return SUFFIXES.get(PurePath(name).suffix.lower())


def output_name(name: str, language: str = "") -> str:
    """The name of a file's translation. A PO template becomes a catalogue."""
    path = PurePath(name)
    suffix = ".po" if path.suffix == ".pot" else path.suffix
    return f"{path.stem}.{language}{suffix}" if language else path.stem + suffix


def looks_like_document(name: str, first_lines: Sequence[str]) -> str | None:
    """The format that a file's name or first lines suggest."""
    text = "\n".join(line[:500].rstrip("\r\n") for line in first_lines[:50]).lstrip("\ufeff \n")
    if format_of(name) not in (None, "text"):
        return format_of(name)
    return next((format for format, opening in _OPENINGS.items() if re.search(opening, text)), None)


def check_readable(path: Path) -> None:
    if not path.is_file():
        raise MtkitError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_PACKED_BYTES:
        raise MtkitError(f"{path} has more than {MAX_PACKED_BYTES:,} bytes. Split it.")


def read_document(path: Path, languages: tuple[str, str], **context: Any) -> Document:
    check_readable(path)
    content = path.read_bytes()
    return open_document(content, str(path), languages, generator=generator_of(path), **context)


def open_document(
    content: bytes, name: str, languages: tuple[str, str], format: str | None = None, **context: Any
) -> Document:
    """Read a file's content. `context` has the fields of a Context."""
    if format and format not in FORMATS:
        raise UsageError(f"{format} is not a format. Choose one of: {', '.join(FORMATS)}.")
    if not (format := format or format_of(name)):
        raise MtkitError(
            f"{name} has no suffix of a known format. Rename it to one of: {' '.join(SUFFIXES)}"
        )
    module, kind, _ = FORMATS[format]
    adapter = getattr(import_module(f"mtkit.formats.documents.{module}"), kind)
    document: Document = adapter(content, name, languages, Context(**context))
    return document
