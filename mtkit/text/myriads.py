"""Chinese, Japanese and Korean count in myriads, and mix digits with words: 1万5千 is 15,000."""

import re
import unicodedata
from decimal import Decimal
from math import prod

_SMALL = {"十": 10, "百": 100, "千": 1000, "십": 10, "백": 100, "천": 1000}
_LARGE = (
    dict.fromkeys("万萬만", 10**4) | dict.fromkeys("億亿억", 10**8) | dict.fromkeys("兆조", 10**12)
)
_FIGURE = r"(?:\d{1,3}(?:[,，]\d{3}){1,3}(?!\d)|\d{1,9})(?:[.．]\d{1,9})?"
_SMALL_UNIT, _LARGE_UNIT = f"[{''.join(_SMALL)}]", f"[{''.join(_LARGE)}]"
_TERM = rf"{_FIGURE} ?(?:{_SMALL_UNIT}?{_LARGE_UNIT}{{1,2}}|{_SMALL_UNIT})"
# What follows 조 may be a paragraph of that article, and what follows a space may be a year.
_REST = rf"(?:(?<!조)| ?(?=\d{{3}}|\d,\d)){_FIGURE}(?![\d年년])"
# Alone, the other units may start a word: 5千米 are 5 km, and 제5조 is Article 5.
MYRIADS = (
    rf"(?<![\d제])(?:{_TERM}(?: ?{_TERM}){{1,6}}(?:{_REST})?|{_TERM}{_REST}"
    rf"|{_FIGURE} ?{_SMALL_UNIT}?[万萬億亿억]{{1,2}})"
)
_PARTS = re.compile(rf"({_FIGURE}) ?({_SMALL_UNIT}?)({_LARGE_UNIT}*)")


def myriads_value(text: str) -> Decimal:
    """Give the value of what MYRIADS has matched."""
    total = group = Decimal(0)
    unit = 1
    for figure, small, large in _PARTS.findall(unicodedata.normalize("NFKC", text)):
        is_short_form = len(figure) == 1 and not (small or large)  # 2万5 is 25,000
        scale = unit // 10 if is_short_form else _SMALL.get(small, 1)
        group += Decimal(figure.replace(",", "")) * scale
        if large:
            total, group = total + group * _product(large), Decimal(0)
        unit = _product(small + large)
    return total + group


def myriads_scale(text: str) -> int:
    """Give the value of the first figure's units."""
    _, small, large = _PARTS.findall(text)[0]
    return _product(small + large)


def _product(units: str) -> int:
    return prod((_SMALL | _LARGE)[unit] for unit in units)
