"""The YAML or TOML at the top of a page. Only the values that a reader sees are translated."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import yaml

from mtkit.formats.documents.base import MAX_PASSAGE, Document
from mtkit.formats.documents.edits import Template
from mtkit.formats.documents.tags import fixed, written

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(?!\n)(?:.*\n)*?(?:\1|\.\.\.)[ \t]*(?=\n|\Z)")
_SHOWN = re.compile(r"(?i)(link|sub)?title|description|summary|sidebar_label")
_HTML = re.compile(r"(</?\w[^<>]*>|&#?\w+;)")
_TOML_STRING = re.compile(r"""^(\w+) *= *("(?:[^"\\\n]|\\.)*"|'[^'\n]*')""", re.MULTILINE)

_Value = tuple[str, str, int, int]  # its key, its text, and where it starts and ends in the file


def read_front_matter(document: Document, text: str) -> Template:
    """Add the units of a page's front matter. The result is empty if the page has none."""
    front_matter = Template(match[0] if (match := _FRONT_MATTER.match(text)) else "")
    if len(text := front_matter.text) > MAX_PASSAGE:
        return front_matter
    for key, value, start, end in (_toml_values if text[:1] == "+" else _yaml_values)(text):
        # Some themes find a page's parent by its title, so the two must stay the same.
        if _SHOWN.fullmatch(key) or (key in ("parent", "grand_parent") and value[:1].isupper()):
            line = front_matter.line(start)
            front_matter.replace(start, end, _translated(document, value, text[start:end], line))
    return front_matter


def _yaml_values(text: str) -> Iterator[_Value]:
    with suppress(yaml.YAMLError, RecursionError):  # what cannot be read stays as it is
        root = yaml.compose(text.rpartition("\n")[0], yaml.SafeLoader)
        for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
            raw = text[(start := value.start_mark.index) : value.end_mark.index].rstrip()
            # An anchor or an alias shares its value with other keys.
            if value.tag.endswith(":str") and not raw.startswith(("&", "!")):
                yield str(key.value), value.value, start, start + len(raw)


def _toml_values(text: str) -> Iterator[_Value]:
    top_level = re.split(r'''\n\[|"""|\'\'\'''', text)[0]  # up to a table or a long string
    for match in _TOML_STRING.finditer(top_level):
        with suppress(ValueError):
            value = json.loads(match[2]) if match[2][0] == '"' else match[2][1:-1]
            yield match[1], value, *match.span(2)


def _translated(document: Document, value: str, raw: str, line: int) -> Callable[[], str]:
    translated = document.add(
        [fixed(x) if i % 2 else x for i, x in enumerate(_HTML.split(value))], line
    )

    def write() -> str:
        if (text := written(translated(), str)) == value:
            return raw
        # A JSON string is valid in both languages.
        return (
            text
            if raw == value and _needs_no_quotes(text)
            else json.dumps(text, ensure_ascii=False)
        )

    return write


def _needs_no_quotes(text: str) -> bool:
    try:
        return text[:1].isalpha() and yaml.safe_load(f"key: {text}") == {"key": text}
    except yaml.YAMLError:
        return False
