"""Numbers keep their value: write them as the target language does, and find those that changed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property

from mtkit.text import dates
from mtkit.text.myriads import MYRIADS, myriads_scale, myriads_value
from mtkit.text.numerals import ANY_GROUP_MARK, SPACES, Conventions, conventions_of, is_spelled

Languages = tuple[str, str]

NUMBER = re.compile(
    rf"(?:\d{{1,3}}(?:[{ANY_GROUP_MARK}]\d{{3}}(?!\d)){{1,9}}|\d{{1,99}})(?:[.,٫]\d{{1,99}}){{0,9}}"
)
_WRITTEN = re.compile(f"(?P<year>{dates.ERA_YEAR})|(?P<myriads>{MYRIADS})|{NUMBER.pattern}")
_CURRENCY = "$€£¥₹₩₽"
_SHORT_UNIT = r"[%‰°€x×]|(?:[kMGTmcdµμn]?[glLmBWVs]|bn|[hk])\b"
_ORDINAL_ENDING = r"(?:st|nd|rd|th|er|re|e|º|ª)\b"
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9, "bn": 10**9}  # or else they are units
_RANGE_END = re.compile(rf"(?:[-–~～〜、至到]|to |bis |à )? ?({_WRITTEN.pattern})")
# What follows these is a label, as is what follows a name: Python 3.10, section 4.2.
_LABELLED = re.compile(
    r"(?:\b(?:[A-Za-z]*[A-Z][\w+#]*\.?|versions?|release|sections?|chapters?|paragraph|clause|item"
    r"|step|figure|table|article)[ \xa0-]?|\bv\.?|[§#] ?)$"
)
_CLOCK = re.compile(r"(?i)\d ?(?:[ap]\.? ?m\b|o['’]clock|uhr|h\b|h\d|heures|[:.]\d\d\b)|[時时点시]")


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


def respellings(source: str, languages: Languages) -> Iterator[tuple[int, int, str]]:
    """Give the edits that let a source's numbers stand in its translation without the model."""
    target = conventions_of(languages[1])
    for number in _numbers(source, languages[0]):
        new = number.spelling_in(languages[1])
        if number.is_worded and number.amount is not None:
            new = target.write(number.amount.normalize(), is_grouped=not number.match["year"])
        elif dates.is_month(number.match):
            new = dates.month_name(int(number.text), languages[1])
        if new:
            yield *number.match.span(), new


def changed_numbers(source: str, translation: str, languages: Languages) -> list[str]:
    """List the source's numbers whose value the translation lacks.

    A number may be spelled out, an hour may go by the other clock, a year may lose its century,
    and a date may be reworded.
    """
    in_dates = dates.reworded(source, translation, languages)
    originals = {(x.text, x.parts_but(in_dates)): x for x in _numbers(source, languages[0])}
    written = list(_numbers(translation, languages[1]))
    values = {x.value for x in written}
    parts = {int(part) for x in written if not x.match["myriads"] for part in x.parts}
    has_others = not parts <= {int(part) for x in originals.values() for part in x.parts}

    def is_kept(number: _Number, needed: tuple[int, ...]) -> bool:
        if number.text == "00" or any(map(number.equals, written)):  # 9:00 may become 9
            return True
        if number.match["myriads"]:
            return is_spelled(number.amount, translation, languages[1])
        if number.scale and number.value in values:  # two billion has become two million
            return False
        if number.value in (0, 1) and not has_others and not dates.is_month(number.match):
            return True  # words can say these in too many ways
        if number.is_quantity and " " not in number.text and len(number.parts) > 1:
            return is_spelled(number.value, translation, languages[1])
        return all(  # a date, a time or a version may be cut in another way
            not parts.isdisjoint(number.equivalents(part))
            or is_spelled(part, translation, languages[1])
            for part in needed
            if part or len(number.parts) == 1
        )

    lost = (text for (text, needed), number in originals.items() if not is_kept(number, needed))
    return list(dict.fromkeys(lost))


def without_number_words(text: str, language: str) -> str:
    """Remove the words that digits alone can say, as in 5th, 2 million or 5月18日."""
    scales = sorted(conventions_of(language).scales, key=len, reverse=True)
    scale = "|".join(["[十百千]", *map(re.escape, scales)])
    text = re.sub(rf"(?i)(?<=\d)(?:{_ORDINAL_ENDING}|\s?(?:{scale})+)", "", text)
    return dates.without_date_words(text, language)


class _Number:
    """Digits and the marks between them, in a text."""

    def __init__(self, match: re.Match[str], conventions: Conventions) -> None:
        self.match, self.conventions, self.text = match, conventions, match[0]
        self.parts: list[str] = re.findall(r"\d+", self.text)
        self.is_worded = bool(match.lastgroup)  # as 1万5千 and 平成18 are
        self.digits = self.text if self.is_worded else "".join(self.parts)
        self.value = conventions.value(self.text)  # None for a date, a list, 1.2.3 or 1万5千
        self._before = match.string[max(match.start() - 30, 0) : match.start()]
        self._after = match.string[match.end() : match.end() + 30].lstrip(SPACES + "-")
        self.scale = conventions.scale_at(self._after)
        self.amount = self.value and self.value * (self.scale or 1)
        if match["myriads"]:
            self.amount = myriads_value(self.text) * (self.scale or 1)
        elif match["year"]:
            self.amount = Decimal(dates.common_year(self.text))

    def parts_but(self, offsets: set[int]) -> tuple[int, ...]:
        """Give its runs of digits, except those that start at these offsets of the text."""
        runs = re.finditer(r"\d+", self.text)
        return tuple(int(x[0]) for x in runs if self.match.start() + x.start() not in offsets)

    @cached_property
    def readings(self) -> set[Decimal]:
        """Give the amounts that it may mean: 5 may have the scale of $5m, or of 5 to 6 million."""
        if self.value is None or self.scale:
            return set() if self.amount is None else {self.amount}
        word = re.split("[^a-z]", self._after.lower())[0]
        scales = {1, _SHORT_SCALES.get(word, 1)}
        if end := _RANGE_END.match(self._after):
            scales.add(myriads_scale(end["myriads"]) if end["myriads"] else 1)
            scales.add(self.conventions.scale_at(self._after[end.end() :].lstrip(SPACES)) or 1)
        year = dates.thai_year(self.value, self.conventions.locale.language)
        return {self.value * scale for scale in scales} | ({year} if year else set())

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
            or self._before.rstrip(SPACES).endswith(tuple(_CURRENCY))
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
        target = conventions_of(language)
        if len(self.parts) <= 1 or not self.digits.isascii():
            return None
        if self.is_quantity and self.value is not None and target.is_known:
            is_grouped = not self.text.partition(self.conventions.decimal)[0].isdigit()
            return target.write(self.value, is_grouped)
        return self.text if self.is_label and "." in self.text else None

    def equals(self, other: "_Number") -> bool:
        if not self.readings.isdisjoint(other.readings):
            return True
        if self.value is None or other.value is None:
            return not self.is_quantity and self.text == other.text
        return self.value == other.value and not (self.scale and other.scale)  # as in 2 mill.

    def equivalents(self, part: int) -> Iterator[int]:
        """Give the numbers that may stand for one of its parts."""
        yield part
        if part <= 24 and _CLOCK.search(self.match.string):
            yield from (part + 12, part - 12)
        if self._before.endswith(tuple("-–/'’")) or re.match(r"['’]?(s|er)\b|[年년]", self._after):
            yield from (part % 100, 1900 + part, 2000 + part)  # 2013-14, the 1990s


def _numbers(text: str, language: str) -> Iterator[_Number]:
    return (_Number(match, conventions_of(language)) for match in _WRITTEN.finditer(text))
