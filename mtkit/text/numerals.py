"""How a language writes numbers, units and number words. All of it is CLDR's data."""

import re
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from mtkit.text.languages import base_language

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

SPACES = " \xa0\u2009\u202f"
ANY_GROUP_MARK = f"{SPACES}'’٬"  # these are no language's decimal mark
_HAN_DIGITS = str.maketrans("0123456789", "〇一二三四五六七八九")
_ROMAN = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")


def plural_form(number: int, language: str) -> str:
    """Give CLDR's name for the form that a noun has after a number, such as one or few."""
    return conventions_of(language).locale.plural_form(number)


class Conventions:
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
        marks = re.escape(ANY_GROUP_MARK + self.group)
        self._number = re.compile(
            rf"(\d+|(?!0)\d{{1,3}}(?:[{marks}]\d\d)*(?:[{marks}]\d{{3}})+)"
            rf"(?:[{self.decimal}٫](\d+))?"
        )
        self.scales = {
            word: int(size) // 10 ** max(pattern.pattern.count("0") - 1, 0)
            for width, shortest in (("short", 3), ("long", 1))  # Mio. is a scale, but M may not be
            for patterns in self.locale.compact_decimal_formats[width].values()
            for size, pattern in patterns.items()
            if len(word := pattern.suffix[0].strip(SPACES + ".'").lower()) >= shortest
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
        words = [x for x in self.scales if text.startswith(x)]
        whole = [x for x in words if not re.match("[a-zà-я]", text[len(x) :])]
        return self.scales[max(whole, key=len)] if whole else None


conventions_of = cache(Conventions)


def is_spelled(value: Decimal | int | None, text: str, language: str) -> bool:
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
    words.add(str(number).translate(_HAN_DIGITS))  # as years are written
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
