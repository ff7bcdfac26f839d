"""A date may keep its meaning and lose its digits: 5月 is May, and 明治41年 is 1908."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from itertools import permutations
from os.path import commonprefix

from mtkit.text.languages import base_language
from mtkit.text.numerals import conventions_of

_DIGITS = re.compile(r"\d{1,9}")
_MONTH = re.compile(
    r"(?i)(?:(?<=tháng )|(?<=thg ))\d\d?\b|(?<!\d)\d\d?(?=(?:[-~～〜、・]\d\d?)? ?[月월])"
)
_MONTH_SECOND = re.compile(
    r"""(?x) (?<!\d) (?:
      \d{4} (?:[-/]|\.\ ?) (\d\d?)                    # 2024-10-03
    | \d\d? (?:\.\ ?(?=\d+\.) | -(?=\d+-) | \u200f?/) (\d\d?)  # 3.10., 3-10-2024, 3/10
    ) (?!\d)"""
)
_MONTH_FIRST = re.compile(r"(?<![\d/-])\d\d?(?=/\d|-\d\d?-\d)")
_MONTH_BEFORE_YEAR = re.compile(r"(?<![\d/.])\d\d?(?=[/.]\d{4}\b)")
# The year before each era's first. Thailand's years often go without their era's name.
_ERAS = {"明治": 1867, "大正": 1911, "昭和": 1925, "平成": 1988, "令和": 2018, "民國": 1911}
_ERAS["民国"] = _ERAS["民國"]
ERA_YEAR = rf"(?:{'|'.join(_ERAS)}) ?(?:\d{{1,3}}(?!\d)|元)(?!年代)"  # 年代 makes it a decade
_THAI_EPOCH = -543
_REMARK = r"(?:[ _]?[(（]\D{1,6}[)）])?"  # such as (旧暦), for the lunar calendar
_ANY_ERA = rf"(?:[一-鿿]{{2,4}}|[同翌]){_REMARK} ?"
_OLD_YEAR = re.compile(rf"{_ANY_ERA}(\d\d?) ?年(?![間间前後后])")
_FIELD = re.compile(r"(\d{1,4}|元) ?([年月日]?)")
_BETWEEN_FIELDS = (
    r"[/～〜][一-鿿]{0,2}|閏|旧暦|\d{1,4}[-～〜]"  # a second era, a leap month, a range
)
_DATE = rf"(?:(?:{_BETWEEN_FIELDS})?(?:\d{{1,4}}|元|正) ?[年月日]頃?){{1,6}}"
_CALENDAR = rf"\w{{1,6}}暦|同年|{_ANY_ERA}(?!\d+[月日])"
# As in 明治3年2月27日 (旧暦)(1870年3月28日) or 1190年(文治6).
_TWO_CALENDARS = re.compile(
    rf"({_DATE}){_REMARK} ?[(（〔](?:{_CALENDAR})?({_DATE}|\d{{1,4}}){_REMARK}[)）〕]"
)
_UNITS = re.compile(r"(?:[一-鿿]{2})?(?:\d+|元) ?年|\d ?[月日년월일]")


def reworded(source: str, translation: str, languages: tuple[str, str]) -> set[int]:
    """Find the parts of the source's dates that the translation gives in another way.

    Each is given as the offset of its first digit.
    """
    numbers = {x.start(): int(x[0]) for x in _DIGITS.finditer(source)}
    written = set(map(int, _DIGITS.findall(translation)))
    found = set[int]()
    if months := {x for x in _month_offsets(source, languages[0]) if 0 < numbers.get(x, 0) <= 12}:
        named = _named_months(translation, languages[1]) - _named_months(source, languages[0])
        found = {x for x in months if numbers[x] in named}
    kept = found | {x for x in numbers if numbers[x] in written}
    found |= {x for x in _in_second_calendar(source, kept) if numbers.get(x, 0) < 100}
    # Hundreds of older eras have no table here, so any year that the source lacks will do.
    if any(500 < number < 2100 for number in written - set(numbers.values())):
        unknown = re.sub(ERA_YEAR, lambda match: " " * len(match[0]), source)
        found |= {match.start(1) for match in _OLD_YEAR.finditer(unknown)}
    return found


def thai_year(number: Decimal, language: str) -> Decimal | None:
    """Give the year of the common era, if a number may be a year in Thailand's."""
    return number + _THAI_EPOCH if language == "th" and 2300 < number < 2700 else None


def common_year(text: str) -> int:
    """Give the year of the common era for what ERA_YEAR has matched."""
    return _ERAS[text[:2]] + int(text[2:].replace("元", "1"))


def is_month(number: re.Match[str]) -> bool:
    """Whether a number's neighbours show that it is a month, as in 5月."""
    return bool((month := _MONTH.match(number.string, number.start())) and month[0] == number[0])


def month_name(month: int, language: str) -> str | None:
    """Give a month's name, unless the language numbers its months."""
    name: str = conventions_of(language).locale.months["format"]["wide"].get(month, "")
    return name if name.isalpha() and "月" not in name else None


def without_date_words(text: str, language: str) -> str:
    """Remove the words that a date in digits does without."""
    return _month_names(language)[0].sub("", _UNITS.sub("", text))


def _month_offsets(text: str, language: str) -> Iterator[int]:
    """Give the offsets of the numbers that may be months. In English, either of 3/10 may."""
    patterns = [_MONTH, _MONTH_SECOND, _MONTH_BEFORE_YEAR]
    order = conventions_of(language).locale.date_formats["short"].pattern
    if base_language(language) == "en" or order.find("M") < order.find("d"):
        patterns.append(_MONTH_FIRST)
    for pattern in patterns:
        yield from (match.start(match.lastindex or 0) for match in pattern.finditer(text))


def _in_second_calendar(text: str, kept: set[int]) -> Iterator[int]:
    """Give the offsets of the numbers that only repeat a date whose numbers are `kept`."""
    for match in _TWO_CALENDARS.finditer(text):
        for one, other in permutations([_fields(match, 1), _fields(match, 2)]):
            shared = {x for x in one if one[x] in other.values() and text[x].isdigit()}
            if shared and shared <= kept:
                yield from (x for x in other if other[x] in one.values())
                break


def _named_months(text: str, language: str) -> set[int]:
    pattern, months = _month_names(language)
    return {months[match.lastindex - 1] for match in pattern.finditer(text) if match.lastindex}


@cache
def _month_names(language: str) -> tuple[re.Pattern[str], list[int]]:
    """Give a pattern with a group for each name, and each group's month."""
    patterns, contexts = dict[str, int](), conventions_of(language).locale.months.values()
    for month in range(1, 13):
        wide, short = (
            [forms[width][month].rstrip(".") for forms in contexts]
            for width in ("wide", "abbreviated")
        )
        names = {re.escape(x) + r"\b" for x in short} | {*map(re.escape, wide)}
        # The stem of май and мая also finds мае.
        if len(stem := commonprefix(wide)) > 1:  # noqa: RUF071
            names.add(re.escape(stem))
        patterns |= {name: month for name in names if not _DIGITS.search(name)}
    names_in_order = sorted(patterns, key=len, reverse=True)
    # A capital is needed where the name has one, since "may" is no month.
    choices = "|".join(f"({'(?-i:(?![a-z]))' * x[0].isupper()}{x})" for x in names_in_order)
    pattern = re.compile(rf"(?i)(?<![a-zà-я])(?:{choices or '(?!)'})")
    return pattern, [patterns[name] for name in names_in_order]


def _fields(match: re.Match[str], group: int) -> dict[int, str]:
    """Give the unit of each of a date's numbers, by its offset. A bare number is a year."""
    return {x.start(): x[2] or "年" for x in _FIELD.finditer(match.string, *match.span(group))}
