"""Cut a text into the words, numbers, placeables and tags by which it is compared with another."""

import re
import unicodedata
from collections.abc import Sequence

from mtkit.text.markup import Markup, Tag, TaggedLine
from mtkit.text.numbers import NUMBER
from mtkit.text.placeables import Literal, with_placeables

_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff"  # in these scripts, each letter is a word
WORD = re.compile(rf"[^\W\d_{_UNSPACED}]+|[^\W\d_]")
_TOKEN = re.compile(rf"{NUMBER.pattern}|{WORD.pattern}|\s+|.")
_KEY_WORD = re.compile(rf"({WORD.pattern})|{NUMBER.pattern}")
_SHORTCUT = re.compile(r"((?:(?<!\S)[&_]|(?<=\b[A-Z])&)(?=[^\W\d_]{2,}\b))")  # &File, E&xit
_SYNTAX = re.compile(r"[$@\\_`{]|%[\w(<]|\]\(|\*\w|:/|www\.| :\w")  # of a placeholder or an address
VARIABLE = "0"  # stands for any number or placeholder


def _items(text: str | Markup, is_quick: bool = False) -> Markup:
    """Read a text's tags, placeables and shortcut keys. Finding every placeable takes long."""
    items: Markup = []
    for item in TaggedLine(text).markup if isinstance(text, str) else text:
        if isinstance(item, Tag):
            items.append(item)
            continue
        item = unicodedata.normalize("NFC", item)
        for part in [item] if is_quick and not _SYNTAX.search(item) else with_placeables(item):
            if isinstance(part, str) and ("&" in part or "_" in part):
                parts = enumerate(_SHORTCUT.split(part))
                items += [Literal("mark", x) if index % 2 else x for index, x in parts]
            else:
                items.append(part)
    return items


def tokens_of(text: str | Markup) -> Markup:
    """Each string of the result is a word, a number, a sign or white space."""
    parts = (_TOKEN.findall(x) if isinstance(x, str) else [x] for x in _items(text))
    return [token for part in parts for token in part]


def key_of(text: str | Markup) -> list[str]:
    """List a text's words in lower case. Its tags and punctuation do not count."""
    seen = {"word": f";{VARIABLE};", "space": " "}
    plain = "".join([x if isinstance(x, str) else seen.get(x.kind, "") for x in _items(text, True)])
    return [word or VARIABLE for word in _KEY_WORD.findall(plain.lower())]


def words_of(text: str) -> list[str]:
    return WORD.findall(text.lower())


def is_variable(token: str | Tag) -> bool:
    return token[0].isdecimal() if isinstance(token, str) else token.kind == "word"


def spelled(markup: Sequence[str | Tag]) -> str:
    """Write each tag as its line or its file does."""
    return "".join([x if isinstance(x, str) else _spelling(x) for x in markup])


def _spelling(tag: Tag) -> str:
    source = getattr(tag.payload, "source", tag.payload)  # a document's may be written only later
    return source if isinstance(source, str) else tag.text
