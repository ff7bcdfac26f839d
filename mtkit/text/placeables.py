"""Placeables: what a translation must keep letter for letter, such as a URL or a placeholder.

One table serves lines, messages and documents. The leftmost match wins, then the earlier row.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

from mtkit.text.markup import Markup, Tag

if TYPE_CHECKING:
    from mtkit.text.subwords import Subwords


class Kind(Enum):
    """What a placeable is to its sentence. The first three are words, and get a stand-in."""

    NAME = auto()
    NUMBER = auto()
    ADDRESS = auto()
    PAIR = auto()  # it wraps words that are translated
    MARK = auto()  # it is no part of the sentence
    SPACE = auto()


@dataclass(frozen=True, eq=False)
class Placeable:
    name: str
    kind: Kind
    pattern: str  # without groups; no match may hold \0, which is a file's own tag in a message
    closing: str = ""  # the pattern that ends a pair
    is_ordered: bool = False  # it must not change places with another such placeable

    @property
    def is_syntax(self) -> bool:
        return self in _SYNTAX


# What follows the % of printf, strftime and their kin.
CONVERSION = r"[-+#0']{0,5}(?:\*|\d{1,3})?(?:\.(?:\*|\d*))?(?:<PRI\w+>|[hlLqjzt]{0,2}[a-zA-Z@])"
_SUFFIX = r"(?:[a-z]{1,2}\b|_\w+)?"  # of a placeholder, as in %dpx or {name}_old
_URL_CHARACTER = r"[!#-&*-;=?-Z^-z|~À-ԯ]"
_FILE_TYPES = (
    "com|org|net|io|txt|pdf|docx?|xlsx?|csv|json|xml|html?|ya?ml|md|py|js|sh|png|jpe?g|zip|exe"
    "|conf|log"
)
_EMOJI = "←-⇿⌚-⏿■-➿⬀-⯿\ue000-\uf8ff\U0001f000-\U0001faff"

# A program reads these, so a translation must have no more of them than its source.
_SYNTAX = (
    # Templates. These may be long, so each gives up at the next opening of its kind.
    Placeable(
        "template_tag",
        Kind.MARK,
        r"\{%(?:(?!\{%)[^\0])+?%\}|\{#(?:(?!\{#)[^\0])+?#\}|\{\{[<%](?:(?!\{\{[<%])[^\0])*?[>%]\}\}"
        r"|<%(?!=)(?:(?!<%)[^\0])+?%>|<\?php\s(?:(?!<\?php)[^\0])*?\?>",
        is_ordered=True,
    ),
    Placeable(
        "template_value",
        Kind.NAME,
        r"\{\{(?:(?!</|\n\n)[^{}\0]|\{[^{}\0]*\})+\}\}|<[%?]=(?:(?!<[%?])[^\0])+?[%?]>",
    ),
    # Markdown, reStructuredText and wikis
    Placeable("role", Kind.NAME, r"(?<![\w`]):[\w.+:-]{1,60}:`[^`\0]{1,300}`"),
    Placeable(
        "code_span",
        Kind.NAME,
        r"`{2,3}[^`\0][^\0]{0,300}?`{2,}|`(?!\s)[^`\0]{1,300}(?<!\s)`(?:__?\b)?",
    ),
    Placeable("substitution", Kind.NAME, r"(?<![\w|])\|[\w-]{1,60}\|_{0,2}(?![\w|])"),
    Placeable(
        "footnote",
        Kind.MARK,
        r"\[(?:#[\w-]{0,60}|\d{1,3}|\*)\]_|\[\^[\w-]{1,60}\]"
        r"|(?<=[^\W\d]|[.,])(?:\[\d{1,3}\])+(?!\()",
    ),
    Placeable("literal_block", Kind.MARK, r"(?<!:)::$"),
    Placeable("wiki_page", Kind.NAME, r"\[\[[^\[\]|\0]{1,200}\]\]"),
    Placeable("wiki_link", Kind.PAIR, r"\[\[[^\[\]|\0]{1,200}\|", closing=r"\]\]"),
    Placeable(
        "link",
        Kind.PAIR,
        r"!?\[(?=[^\[\]]{1,300}\][(\[])",
        closing=r"\]\((?:[^()\s\0]|\([^()\0]{0,99}\)){0,2000}(?: \"[^\"\0]{0,200}\")?\)"
        r"|\]\[[\w .-]{0,99}\]",
    ),
    Placeable("strong", Kind.PAIR, r"(?<![\w*])\*{2,3}(?![\s*])", r"(?<![\s*])\*{2,3}(?![\w*])"),
    Placeable("emphasis", Kind.PAIR, r"(?<![\w*])\*(?![\s*.])", r"(?<![\s*])\*(?![\w*])"),
    Placeable("underscores", Kind.PAIR, r"(?<!\w)_(?=[A-Za-z])", r"(?<![\s_])_(?!\w)"),
    # Inside a sentence, :name: is an icon or an option that stands for a word.
    Placeable("icon", Kind.NAME, r"(?<=[ \"'“]):[a-z][a-z\d_-]{0,60}:(?=[\"'”]| [a-z])"),
    Placeable("emoji_code", Kind.MARK, r"(?<![\w:])(?::(?!\d\d?:)[a-z\d_+-]{1,60}:)+(?![\w`])"),
    # Addresses
    Placeable(
        "url",
        Kind.ADDRESS,
        r"(?:(?<![a-z])[a-z]{2,10}://|\bwww\.|\bmailto:)"
        rf"(?:{_URL_CHARACTER}|\([\w-]*\)|\{{+\w+\}}+)+(?<![.,;:!?*])",
    ),
    Placeable("email", Kind.ADDRESS, r"(?<![\w.+-])[\w.+-]{1,64}(?:@|\{'@'\})[\w-]+(?:\.[\w-]+)+"),
    # Placeholders
    Placeable("fenced_name", Kind.NAME, r"%%\w+%%|@@\w+@@|##\w+##|#[A-Z]+\d*#"),
    Placeable("xcode_plural", Kind.NAME, r"%(?:\d+\$)?#@\w+@"),
    Placeable(
        "percent_name",  # Symfony, Windows, Drupal
        Kind.NAME,
        rf"%\w\w+%(?![a-z])|(?<!\d)%(?!{CONVERSION}{_SUFFIX}\b)[a-z_][a-z_\d]+\b",
    ),
    Placeable(
        "printf_named",
        Kind.NAME,
        rf"(?:\bv)?%(?:\d+\$|\([^()\0]{{1,99}}\)|<(?!PRI)\w+>){CONVERSION}{_SUFFIX}|%<(?!PRI)\w+>",
    ),
    Placeable("qt_argument", Kind.NAME, r"(?<!\d)%L?\d{1,2}(?!\.?\w)"),
    Placeable("percent_sign", Kind.NAME, "%%"),
    Placeable(
        "printf",
        Kind.NAME,
        rf"(?:\bv)?(?<!\d)%{CONVERSION}{_SUFFIX}|%{CONVERSION}\b",
        is_ordered=True,
    ),
    Placeable("empty_braces", Kind.NAME, r"\{(?:[:!][^{}\0]{0,30})?\}", is_ordered=True),
    Placeable(
        "braces",
        Kind.NAME,
        rf"(?:\bv|[$%#])?\{{(?:[^{{}}\0]|\{{[^{{}}\0]{{0,200}}\}}){{1,200}}\}}{_SUFFIX}",
    ),
    Placeable("i18next_link", Kind.NAME, r"\$t\([^()\0]{1,200}\)"),
    Placeable("vue_link", Kind.NAME, r"@(?:\.\w+)?:(?:[\w.-]*\w|\([\w.-]+\)|\{'[\w. -]+'\})"),
    Placeable("dollar_name", Kind.NAME, r"\$[A-Za-z_]\w*\$?"),
    Placeable("colon_name", Kind.NAME, r"(?<![^\s(\"'“„‘«>\[/$#-]):[A-Za-z_]\w+"),  # Laravel
    Placeable("at_name", Kind.NAME, r"(?<![\w@])@[A-Za-z_]\w+"),  # Drupal, or a user's handle
)
# These only look like no language. A translation may have others, such as 100000 for 100,000.
_CODES = (
    # A path may hold spaces if quotes or a later backslash show where it ends.
    Placeable(
        "quoted_path",
        Kind.NAME,
        r"(?<=[\"'“])(?:[A-Za-z]:\\|~?/)[\w.$-][\w .$()/\\-]{0,250}(?=[\"'”])",
    ),
    Placeable(
        "windows_path",
        Kind.NAME,
        r"\b[A-Za-z]:(?:\\[\w.$-]+(?: [A-Z(\d][\w.$()-]*){0,3}(?=\\))+\\[\w.$-]*(?<!\.)"
        r"|(?:\b[A-Za-z]:|(?<!\\)\\)(?:\\[\w.$-]+)+\\?(?<!\.)",
    ),
    Placeable(
        "unix_path", Kind.NAME, r"(?<![\w/.<])(?:~|\.\.?)?(?:/\.?[A-Za-z_][\w.-]*)+/?(?<!\.)"
    ),
    Placeable(
        "file_or_host",
        Kind.NAME,
        rf"(?:(?<![\w./-])[\w-]+(?:[./][\w-]+)*|(?<!\.))\.(?:{_FILE_TYPES})\b(?:/[\w/-]*)?",
    ),
    Placeable("date_format", Kind.NAME, r"\b(?:(?:YYYY|YY|MM|DD)[./-]){1,2}(?:YYYY|YY|MM|DD)\b"),
    Placeable("option", Kind.NAME, r"(?<![\w-])--[a-z][\w-]+"),
    Placeable(
        "identifier",
        Kind.NAME,
        r"\b(?:__)?[A-Za-z][A-Za-z\d]*_\w*(?:\(\))?|\b[A-Za-z]\w*\(\)",
    ),
    # Numbers. Those with a decimal mark or groups of thousands are in numbers.py.
    Placeable(
        "serial_number",
        Kind.NUMBER,
        r"(?<![\w,.-])(?:\+?\d{5,}|\+?\d+(?:-\d+){2,}|0?\d{3}-\d{4})(?![\w-]|[,.]\d)",
    ),
    Placeable(
        "version",
        Kind.NAME,
        r"(?<![\w,.-])(?:v?\d+(?:\.\d{1,2}){2,}|(?:\d{1,3}\.){3}\d{1,2})(?![\w-]|[,.]\d)",
    ),
    Placeable(
        "part_number",
        Kind.NAME,
        r"(?<![\w-])(?=[A-Z\d-]{5})(?=[A-Z\d-]{0,40}\d-?\d)(?=[\d-]{0,40}[A-Z])(?!\d+-[A-Z]{3})"
        r"[A-Z\d]+(?:-[A-Z\d]+)*\b",
    ),
    # Marks and spaces
    Placeable("raised_note", Kind.MARK, "(?:(?<=[a-zà-ÿ]{3})|(?<=[.,;:!?)]))[²³¹⁰-⁹™℠]+"),
    Placeable(
        "emoji",
        Kind.MARK,
        rf"(?:[{_EMOJI}]|[\d#*]\ufe0f?\u20e3)[{_EMOJI}\u200d\ufe0f\U000e0020-\U000e007f]*",
    ),
    Placeable("bullet", Kind.MARK, r"^(?!# \d)[•‣⁃·*#>+-]+(?= )|(?<=[.!?] )[-–](?= [A-Z])"),
    Placeable("escaped_space", Kind.SPACE, r"(?:\\[nrt])+"),
)
PLACEABLES = (*_SYNTAX, *_CODES)
_USERS_OWN = Placeable("keep", Kind.NAME, "")
# Every placeable has one of these. Most sentences have none, and are spared the table.
_MAY_HAVE_SOME = re.compile(
    rf"[#$%*+/:<>@\[\\_`{{|\d•‣⁃·–²³¹⁰-⁹™℠{_EMOJI}]|(?<![a-z])-|--|\.\w|\(\)"
)
_JOINERS = ("", ":", "/", ".", "_", "-")  # two placeables with one of these between are one word
_TAG_KINDS = {Kind.MARK: "mark", Kind.SPACE: "space"}


class Match(NamedTuple):
    start: int
    end: int
    kind: Any  # as a Tag's
    placeable: Placeable


@dataclass(frozen=True, eq=False)
class Literal(Tag):
    """A placeable in a text. Its `text` goes into the translation as it is."""

    placeable: Placeable = _USERS_OWN

    @property
    def is_syntax(self) -> bool:
        return self.placeable.is_syntax


def with_placeables(text: str, keep: Sequence[str | re.Pattern[str]] = ()) -> Markup:
    """Turn each placeable into a Literal. The user's patterns, `keep`, win over the table."""
    if not keep and not _MAY_HAVE_SOME.search(text):
        return [text]
    markup: Markup = []
    position = 0
    for start, end, kind, placeable in _joined(text, _matches(text, keep)):
        markup += [text[position:start], Literal(kind, text[start:end], placeable=placeable)]
        position = end
    return [*markup, text[position:]]


def find_placeables(text: str, table: tuple[Placeable, ...] = PLACEABLES) -> list[Match]:
    """Find the placeables of a text, in order. A pair gives two matches, and pairs nest."""
    return _joined(text, _scan(text, 0, len(text), table))


def pattern_of(*names: str) -> str:
    """Give a regular expression, without groups, for the placeables of these names."""
    patterns = {placeable.name: placeable.pattern for placeable in PLACEABLES}
    return "(?a:{})".format("|".join(patterns[name] for name in names))


def check_pattern(pattern: str) -> str:
    """Raise a ValueError if a user's pattern is no regular expression."""
    try:
        re.compile(pattern)
    except re.error as error:
        remedy = "Put a backslash before a character that stands for itself"
        raise ValueError(f"{pattern!r} is no regular expression: {error}. {remedy}.") from None
    return pattern


def is_ordered(tag: Tag) -> bool:
    """Whether a tag must keep its order among such tags, as a bare %s must."""
    return isinstance(tag, Literal) and tag.placeable.is_ordered


def _matches(text: str, keep: Sequence[str | re.Pattern[str]]) -> list[Match]:
    """Find the user's matches, and the table's around them."""
    kept = [x.span() for pattern in keep for x in re.finditer(pattern, text) if x[0].strip()]
    characters = list(text)
    for start, end in kept:  # as letters, they leave a URL or a pair that holds them whole
        characters[start:end] = "x" * (end - start)
    matches = [*_scan("".join(characters), 0, len(text), PLACEABLES)]
    matches += [Match(start, end, "word", _USERS_OWN) for start, end in kept]
    return sorted(matches, key=lambda match: (match.start, -match.end))


def _scan(text: str, start: int, end: int, table: tuple[Placeable, ...]) -> Iterator[Match]:
    for match in _compiled(table).finditer(text, start, end):
        placeable = table[int(str(match.lastgroup).removeprefix("row"))]
        if placeable.kind is Kind.PAIR:
            inner = match.span(f"inside_{match.lastgroup}")
            yield Match(match.start(), inner[0], "open", placeable)
            yield from _scan(text, *inner, table)
            yield Match(inner[1], match.end(), "close", placeable)
        else:
            yield Match(*match.span(), _TAG_KINDS.get(placeable.kind, "word"), placeable)


def _joined(text: str, matches: Iterable[Match]) -> list[Match]:
    """Make one of matches that overlap, and of words that touch, such as %d/%d."""
    joined: list[Match] = []
    for match in matches:
        last = joined[-1] if joined else None
        are_words = last and last.kind == match.kind == "word"
        if last and (
            match.start < last.end or (are_words and text[last.end : match.start] in _JOINERS)
        ):
            placeable = match.placeable if match.placeable.is_ordered else last.placeable
            joined[-1] = Match(last.start, max(last.end, match.end), last.kind, placeable)
        else:
            joined.append(match)
    return joined


@cache
def _compiled(table: tuple[Placeable, ...]) -> re.Pattern[str]:
    def group(row: int, placeable: Placeable) -> str:
        rest = rf"(?P<inside_row{row}>[\s\S]{{1,500}}?)(?:{placeable.closing})"
        return f"(?P<row{row}>(?:{placeable.pattern}){rest if placeable.closing else ''})"

    return re.compile("|".join(group(*row) for row in enumerate(table)), re.ASCII)


# What the model reads in place of a word that it must keep. No number is an hour of the day.
STAND_INS = {
    Kind.NAME: list("XYZQWK"),
    Kind.NUMBER: [str(number) for number in range(35, 50)],
    Kind.ADDRESS: [f"www.{letter}.com" for letter in "xyzqwk"],
}
# A vocabulary with one of these pieces comes from text that teaches a model to copy that kind.
_TELLING_PIECES = {Kind.NAME: ["▁X", "▁URL"], Kind.ADDRESS: ["▁www"]}
_COUNT = re.compile(
    r"#|%[\d$']*[hlzj]*[diu]|%\(\w+\)d|\W+(?:count|counter|n|num|number|total)\b\W*s?",
    re.IGNORECASE,
)


def is_count(spelling: str) -> bool:
    """Whether a placeholder's type or name shows that it stands for a whole number."""
    return bool(_COUNT.fullmatch(spelling))


def copied_kinds(subwords: "Subwords") -> frozenset[Kind]:
    """Tell from a model's vocabulary which kinds of stand-in it can copy, besides numbers."""
    return frozenset(x for x, names in _TELLING_PIECES.items() if subwords.pieces_named(names))


class StandIns:
    """Chooses the stand-ins of one sentence: by their kind, and unlike any of its words."""

    def __init__(self, text: str, copied: frozenset[Kind]) -> None:
        self._taken, self._copied = set(re.findall(r"\w+", text, re.ASCII)), copied
        self._repeats = {kind: cycle(pool) for kind, pool in STAND_INS.items()}

    def __call__(self, tag: Tag) -> str:
        if tag.text.isdigit() and not isinstance(tag, Literal):  # a plural form's count
            return tag.text
        kind = _kind_of(tag)
        if kind is not Kind.NUMBER:
            kind = next((x for x in (kind, Kind.NAME) if x in self._copied), Kind.NUMBER)
        free = (x for x in STAND_INS[kind] if x not in self._taken)
        self._taken.add(stand_in := next(free, "") or next(self._repeats[kind]))
        return stand_in


def _kind_of(tag: Tag) -> Kind:
    if is_count(tag.text):
        return Kind.NUMBER
    if isinstance(tag, Literal):
        return tag.placeable.kind
    matches = find_placeables(tag.text)  # what a document's tag shows
    is_whole = matches and matches[0][:3] == (0, len(tag.text), "word")
    return matches[0].placeable.kind if is_whole else Kind.NAME
