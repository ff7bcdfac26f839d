"""A date may keep its meaning and lose its digits: 5月 is May, and 明治41年 is 1908."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import permutations
from os.path import commonprefix

from mtkit.text.numerals import conventions_of

_DIGITS = re.compile(r"\d{1,9}")
_MONTH = re.compile(
    r"(?i)(?:(?<=tháng )|(?<=thg ))\d\d?\b|(?<!\d)\d\d?(?=(?:[-~～〜、・]\d\d?)? ?[月월])"
)
_NUMERIC_DATE = re.compile(r"\d{1,4}(?:\u200f?(?:[-/]|\. ?)\d{1,4}){1,2}")
# The year before each era's first. Thailand's years often go without their era's name.
_ERAS = {"明治": 1867, "大正": 1911, "昭和": 1925, "平成": 1988, "令和": 2018, "民國": 1911}
_ERAS["民国"] = _ERAS["民國"]
ERA_YEAR = rf"(?:{'|'.join(_ERAS)}) ?(?:\d{{1,3}}(?!\d)|元)"
THAI_EPOCH = -543
_OLD_YEAR = re.compile(rf"{ERA_YEAR}|(?<!\d)(\d\d?) ?[年년](?![間间간前後后])")
_FIELD = re.compile(r"(\d{1,4}|元) ?([年月日]?)")
_DATE = r"(?:(?:[/～〜][一-鿿]{0,2}|閏|旧暦|\d{1,4}[-～〜])?(?:\d{1,4}|元|正) ?[年月日]頃?){1,6}"
_OPEN, _CLOSE, _REMARK = "[(（〔]", "[)）〕]", r"(?:[ _]?[(（]\D{1,6}[)）])?"
# As in 明治3年2月27日 (旧暦)(1870年3月28日) or 1190年(文治6).
_TWO_CALENDARS = re.compile(
    rf"({_DATE}){_REMARK} ?{_OPEN}\D{{0,9}}?({_DATE}|\d{{1,4}}){_REMARK}{_CLOSE}"
)
_UNITS = re.compile(r"(?:[一-鿿]{2})?(?:\d+|元) ?年|\d ?[月日년월일]")


def reworded(source: str, translation: str, languages: tuple[str, str]) -> set[int]:
    """Find the parts of the source's dates that the translation gives in another way.

    Each is given as the offset of its first digit.
    """
    numbers = {x.start(): int(x[0]) for x in _DIGITS.finditer(source)}
    written = set(map(int, _DIGITS.findall(translation)))
    found = set[int]()
    if months := {x for x in _month_offsets(source) if 1 <= numbers.get(x, 0) <= 12}:
        named = _named_months(translation, languages[1]) - _named_months(source, languages[0])
        found |= {x for x in months if numbers[x] in named}
    for match in _TWO_CALENDARS.finditer(source):  # either will do, but for a year in full
        for one, other in permutations([_fields(match, 1), _fields(match, 2)]):
            shared = [x for x, unit in one.items() if unit in other.values() and x in numbers]
            if shared and all(x in found or numbers[x] in written for x in shared):
                found |= {x for x in other if other[x] in one.values() and numbers.get(x, 0) < 100}
                break
    # Hundreds of older eras have no table here, so any year that the source lacks will do.
    if any(100 < number < 2100 for number in written - set(numbers.values())):
        found |= {match.start() for match in _OLD_YEAR.finditer(source) if match[1]}
    return found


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


def _month_offsets(text: str) -> Iterator[int]:
    """Give the offsets of the numbers that may be months."""
    yield from (match.start() for match in _MONTH.finditer(text))
    for date in _NUMERIC_DATE.finditer(text):
        yield from (match.start() for match in _DIGITS.finditer(text, *date.span()))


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
    choices = "|".join(f"({name})" for name in names_in_order) or "(?!)"
    return re.compile(rf"(?i)(?<![a-zà-я])(?:{choices})"), [patterns[x] for x in names_in_order]


def _fields(match: re.Match[str], group: int) -> dict[int, str]:
    """Give the unit of each of a date's numbers, by its offset. A bare number is a year."""
    return {x.start(): x[2] or "年" for x in _FIELD.finditer(match.string, *match.span(group))}
