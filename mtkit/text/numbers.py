"""Numbers keep their value: write them as the target language does, and find those that changed.

How a language writes numbers, units and number words is CLDR's data.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from mtkit.text.languages import base_language

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

Languages = tuple[str, str]

_SPACES = " \xa0\u2009\u202f"
_ANY_GROUP_MARK = f"{_SPACES}'’٬"  # these are no language's decimal mark
NUMBER = re.compile(
    rf"(?:\d{{1,3}}(?:[{_ANY_GROUP_MARK}]\d{{3}}(?!\d)){{1,9}}|\d{{1,99}})(?:[.,٫]\d{{1,99}}){{0,9}}"
)
_CURRENCY = "$€£¥₹₩₽"
_SHORT_UNIT = r"[%‰°€x×]|(?:[kMGTmcdµμn]?[glLmBWVs]|bn|[hk])\b"
# What follows these is a label, as is what follows a name: Python 3.10, section 4.2.
_LABELLED = re.compile(
    r"(?:\b(?:[A-Za-z]*[A-Z][\w+#]*\.?|versions?|release|sections?|chapters?|paragraph|clause|item"
    r"|step|figure|table|article)[ \xa0-]?|\bv\.?|[§#] ?)$"
)
_CLOCK = re.compile(r"(?i)\d ?(?:[ap]\.? ?m\b|o['’]clock|uhr|h\b|h\d|heures|[:.]\d\d\b)|[時时点시]")
_ROMAN = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")


def number_edits(source: str, translation: str, languages: Languages) -> list[tuple[int, int, str]]:
    """Give the edits (start, end, new text) that write the source's numbers the target's way.

    A number is found by its digits, whatever marks the model has put between them.
    """
    originals: dict[str, list[_Number]] = defaultdict(list)
    for number in _numbers(source, languages[0]):
        originals[number.digits].append(number)
    edits = []
    for number in _numbers(translation, languages[1]):
        # Of several with the same digits, such as 1.25 and 12.5, it is one that is cut alike.
        same = originals[number.digits]
        alike = [x for x in same if x.parts == number.parts] or same
        spellings = {x.spelling_in(languages[1]) for x in alike}
        new = spellings.pop() if len(spellings) == 1 else None
        if new and new != number.text and len(number.parts) > 1:
            edits.append((*number.match.span(), new))
    return edits


def changed_numbers(source: str, translation: str, languages: Languages) -> list[str]:
    """List the source's numbers whose value the translation lacks.

    A number may be spelled out, an hour may go by the other clock, and a year may lose its century.
    """
    originals = {x.text: x for x in _numbers(source, languages[0])}.values()
    written = list(_numbers(translation, languages[1]))
    values = {x.value for x in written}
    parts = {int(part) for x in written for part in x.parts}
    has_others = not parts <= {int(part) for x in originals for part in x.parts}

    def is_kept(number: _Number) -> bool:
        if number.text == "00" or any(map(number.equals, written)):  # 9:00 may become 9
            return True
        if number.scale and number.value in values:  # two billion has become two million
            return False
        if number.value in (0, 1) and not has_others:  # words can say these in too many ways
            return True
        if number.is_quantity and " " not in number.text and len(number.parts) > 1:
            return _is_spelled(number.value, translation, languages[1])
        return all(  # a date, a time or a version may be cut in another way
            not parts.isdisjoint(number.equivalents(part))
            or _is_spelled(part, translation, languages[1])
            for part in map(int, number.parts)
            if part or len(number.parts) == 1
        )

    return [number.text for number in originals if not is_kept(number)]


def plural_form(number: int, language: str) -> str:
    """Give CLDR's name for the form that a noun has after a number, such as one or few."""
    return _conventions(language).locale.plural_form(number)


class _Conventions:
    """How a language writes numbers."""

    def __init__(self, language: str) -> None:
        from babel import Locale, UnknownLocaleError  # slow to import

        self.locale = Locale("root")
        self.is_known = False
        for code in (base_language(language), language.replace("-", "_")):
            with suppress(UnknownLocaleError, ValueError):
                self.locale, self.is_known = Locale.parse(code), True
        symbols = self.locale.number_symbols["latn"]
        self.decimal, self.group = symbols["decimal"], symbols["group"]
        marks = re.escape(_ANY_GROUP_MARK + self.group)
        self._number = re.compile(
            rf"(\d+|(?!0)\d{{1,3}}(?:[{marks}]\d\d)*(?:[{marks}]\d{{3}})+)"
            rf"(?:[{self.decimal}٫](\d+))?"
        )
        self._scales = {
            word: int(size) // 10 ** max(pattern.pattern.count("0") - 1, 0)
            for patterns in self.locale.compact_decimal_formats["long"].values()
            for size, pattern in patterns.items()
            if (word := pattern.suffix[0].strip(_SPACES).lower())
        }
        # The first word of each unit's name, unless it is so short that it may be any word.
        names = (x for forms in self.locale.unit_display_names.values() for x in forms.values())
        self.units = {word for name in names if len(word := name.split()[0]) > 2}

    def value(self, text: str) -> Decimal | None:
        """Give the value, if that is how this language writes one number."""
        if not (match := self._number.fullmatch(text)):
            return None
        return Decimal(re.sub(r"\D", "", match[1]) + (f".{match[2]}" if match[2] else ""))

    def write(self, value: Decimal, is_grouped: bool) -> str:
        whole, _, fraction = f"{value:f}".partition(".")
        if is_grouped:
            last, others = self.locale.decimal_formats[None].grouping  # India has 12,34,567
            whole = re.sub(rf"(?<=\d)(?=(?:\d{{{others}}})*\d{{{last}}}$)", self.group, whole)
        return whole + (self.decimal + fraction if fraction else "")

    def scale_at(self, text: str) -> int | None:
        """Give the value of a word such as million, if the text starts with one."""
        # Millas is no thousand in Spanish, but any character may follow a Chinese word.
        text = text.lower()
        words = [x for x in self._scales if text.startswith(x)]
        whole = [x for x in words if not re.match("[a-zà-я]", text[len(x) :])]
        return self._scales[max(whole, key=len)] if whole else None


_conventions = cache(_Conventions)


class _Number:
    """Digits and the marks between them, in a text."""

    def __init__(self, match: re.Match[str], conventions: _Conventions) -> None:
        self.match, self.conventions, self.text = match, conventions, match[0]
        self.parts: list[str] = re.findall(r"\d+", self.text)
        self.digits = "".join(self.parts)
        self.value = conventions.value(self.text)  # None for a date, a list or 1.2.3
        self._before = match.string[max(match.start() - 30, 0) : match.start()]
        self._after = match.string[match.end() : match.end() + 30].lstrip(_SPACES + "-")
        self.scale = conventions.scale_at(self._after)

    @property
    def is_quantity(self) -> bool:
        """Whether it is surely an amount. Only a lone decimal point leaves a doubt: 3.10, 5.30."""
        if self.value is None or not self.conventions.is_known:
            return False
        if not re.fullmatch(r"\d+\.\d+", self.text):  # but "page 12 300 times" has two numbers
            return not (self.is_label and " " in self.text)
        unit = re.match(r"[^\W\d]*", self._after)
        return bool(
            self.conventions.decimal != "."
            or self._before.rstrip(_SPACES).endswith(tuple(_CURRENCY))
            or re.search(r"\b(?:USD|EUR|GBP|CHF) ?$", self._before)
            or self.scale
            or re.match(_SHORT_UNIT, self._after)
            or (unit and unit[0] in self.conventions.units)
            or (not self.is_label and len(self.parts[1]) == 3)  # or it may be read as thousands
        )

    @property
    def is_label(self) -> bool:
        return bool(_LABELLED.search(self._before))

    def spelling_in(self, language: str) -> str | None:
        """Give the right spelling in a translation, or None if the model may choose."""
        target = _conventions(language)
        if len(self.parts) == 1 or not self.digits.isascii():
            return None
        if self.is_quantity and self.value is not None and target.is_known:
            is_grouped = not self.text.partition(self.conventions.decimal)[0].isdigit()
            return target.write(self.value, is_grouped)
        return self.text if self.is_label and "." in self.text else None

    def equals(self, other: "_Number") -> bool:
        if self.value is None or other.value is None:
            return not self.is_quantity and self.text == other.text
        if self.value * (self.scale or 1) == other.value * (other.scale or 1):
            return True
        return self.value == other.value and not (self.scale and other.scale)  # as in 2 Mrd.

    def equivalents(self, part: int) -> Iterator[int]:
        """Give the numbers that may stand for one of its parts."""
        yield part
        if part <= 24 and _CLOCK.search(self.match.string):
            yield from (part + 12, part - 12)
        if self._before.endswith(tuple("-–/'’")) or re.match(r"['’]?(s|er)\b", self._after):
            yield from (part % 100, 1900 + part, 2000 + part)  # 2013-14, the 1990s


def _numbers(text: str, language: str) -> Iterator[_Number]:
    return (_Number(match, _conventions(language)) for match in NUMBER.finditer(text))


def _is_spelled(value: Decimal | int | None, text: str, language: str) -> bool:
    """Whether a text has the number in words."""
    if value is None or value > 10**9 or value % 1:
        return False
    if not (words := _number_words(int(value), base_language(language))):
        return value <= 20  # CLDR lacks this language's words
    return bool(re.search(words, text))


@lru_cache(4096)
def _number_words(number: int, language: str) -> str:
    """Give a pattern for a number's cardinals and ordinals in each gender and case."""
    if not (words := _spellings(number, language)):
        return ""
    if str(number).strip("0") == "1" and number >= 100:  # a hundred needs no "one"
        words |= {x.removeprefix(one).strip() for x in words for one in _spellings(1, language)}
    spelled = "|".join(re.sub(r"\\[ -]", "[ -]?", re.escape(word)) for word in words if word)
    roman = "X" * (number // 10) + _ROMAN[number % 10] if 0 < number < 40 else "(?!)"
    return rf"(?i:(?<![a-zà-я])(?:{spelled}))|\b{roman}(?:e|ème|\b)"


def _spellings(number: int, language: str) -> set[str]:
    from unicode_rbnf.engine import FormatPurpose, RbnfError

    words: set[str] = set()
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
        with suppress(RbnfError, ValueError):  # a language may lack either
            words.update(_engine(language).format_number(number, purpose).text_by_ruleset.values())
    return words


@cache
def _engine(language: str) -> "RbnfEngine":
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language(language)
