"""Split a line into sentences, since a model trained on sentences drops parts of a paragraph.

Between two words stands a gap of other characters. One that starts with a stop may end a sentence:
`_cut_at_space` and `_cut_without_space` say whether it does, and where in the gap.
"""

import re
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

from mtkit.text.languages import base_language

# Latin; Arabic and Urdu; Devanagari; Armenian; Khmer; Tibetan; Mongolian; Santali; Meitei; Cree
_SPACED_STOPS = ".!?…‼⁇⁈⁉؟۔।॥։។៕།᠃᱾꯫᙮"
_UNSPACED_STOPS = "。！？｡።፧။"  # Chinese and Japanese; Ethiopic; Burmese
_STOPS = _SPACED_STOPS + _UNSPACED_STOPS
_WIDE_OPENERS, _WIDE_CLOSERS = "“「『（《【〈〔", "”」』）》】〉〕"
_OPENERS = f"\"'‘„‚«»‹›([¿¡{_WIDE_OPENERS}"
_CLOSERS = f"\"'’»›)\\]{_WIDE_CLOSERS}"
_EMOJI = "\u200d\u2600-\u27bf\u2b50\ufe0f\U0001f000-\U0001faff\U000e0020-\U000e007f"
_FOOTNOTE = r"\[[a-z\d ,–-]{1,20}\]|[¹²³⁰⁴-⁹]"
_MARK = "[\ue000-\uf8ff]"  # stands for an inline tag or a placeholder
# Other ways to write a stop. Each replacement is as long as what it replaces.
_ETHIOPIC, _PLAIN_QUOTES = ("፡፡|::", "።።"), ('"([^"]*)"', r"“\1”")
_SPELLINGS = {
    "am": _ETHIOPIC,
    "ti": _ETHIOPIC,
    "el": (";", "?"),
    "hy": (":", "։"),
    "km": ("។ល។", "etc"),
    "ja": _PLAIN_QUOTES,
    "zh": _PLAIN_QUOTES,
}
_LONGEST_WORD = 40
_LONGEST_QUOTATION = 300

_STOP = re.compile(f"[{_STOPS}]")
# These are compiled on use, since most lines need none of them.
_GAP = rf"[{_STOPS}](?P<attached>(?:{_FOOTNOTE}|[^\w ])*)(?P<loose>\W*)"
_ENDING = f"[{_CLOSERS}{_STOPS}{_EMOJI}]"
_UNSPACED_ENDING = f"(?:{_MARK}*(?:{_FOOTNOTE}|{_ENDING}| ))*"
_CLOSES_SOON = f"[^{_WIDE_OPENERS}]{{0,40}}?[{_WIDE_CLOSERS}]"
_DOTTED_LETTERS = r"(?:[^\W\d]{1,2}\.)+[^\W\d]|[^\W\d]"  # U.S, z.B, an initial

_compiled = cache(re.compile)
_base_language = lru_cache(base_language)


def split_sentences(text: str, language: str) -> list[str]:
    """Cut normalised text. Each part keeps the space that follows it, so they join to `text`."""
    language = _base_language(language)
    view = re.sub(*_SPELLINGS[language], text) if language in _SPELLINGS else text
    if not (first := _STOP.search(view, 0, len(view) - 1)):
        return [text] if text else []
    parts, start = [], 0
    for gap in _compiled(_GAP).finditer(view, first.start()):
        if gap.end() == len(view):
            break
        if gap[0][0] in _UNSPACED_STOPS:
            cut = _cut_without_space(view, gap)
        else:
            cut = _cut_at_space(view, gap, language) if gap["loose"] else None
        if cut:
            parts.append(text[start:cut])
            start = cut
    return [*parts, text[start:]]


def _cut_at_space(text: str, gap: re.Match[str], language: str) -> int | None:
    # French's closing quote and an emoji stay behind. A dash, an opening quote or a mark goes on.
    loose = gap["loose"]
    ending = _compiled(f"(?:(?!{_MARK})[^«])*{_ENDING}").match(loose, 0, loose.rindex(" "))
    cut = gap.start("loose") + loose.index(" ", ending.end() if ending else 0) + 1
    lead = text[cut : gap.end()]
    if "," in loose or _compiled("[,;:&/=+|]").search(gap["attached"].rpartition("]")[2] + lead):
        return None

    # A mark with a space after it is a placeholder, which counts as a number.
    following = "0" if _compiled(f"{_MARK} ").search(lead) else text[gap.end()]
    if following.islower() and following.title() != following:  # Georgian has no capitals
        return None
    if gap[0][0] in "!?؟" and following.isalpha() and not following.isupper():
        return None if _compiled('["”»]').search(text, gap.start(), cut) else cut  # "Stop!" he said
    is_full_stop = gap[0][0] == "." and not _STOP.match(gap["attached"])
    return (
        None if is_full_stop and _is_abbreviation(text, gap.start(), following, language) else cut
    )


def _is_abbreviation(text: str, end: int, following: str, language: str) -> bool:
    """Whether the stop at `end` follows an abbreviation, or the number of a list item."""
    before = _compiled(_MARK).sub("", text[max(end - _LONGEST_WORD, 0) : end])
    word = before.rpartition(" ")[2].lstrip(_OPENERS)
    if word.isdigit() and word == before.lstrip():
        return True
    if _compiled(_DOTTED_LETTERS).fullmatch(word) and word.lower() != word.upper():
        return True
    always, before_numbers = _abbreviations(language)
    return word in always or (word in before_numbers and following.isdigit())


def _cut_without_space(text: str, gap: re.Match[str]) -> int | None:
    ending = _compiled(_UNSPACED_ENDING).match(text, gap.start(), gap.end())
    assert ending
    cut = ending.end()
    if _compiled("[，、；,]").search(text, cut, gap.end()):
        return None
    if _compiled(_CLOSES_SOON).match(text, cut):  # inside a short quotation
        return None
    if not _compiled(f'["{_WIDE_CLOSERS}]').search(ending[0]):
        return cut
    # “Stop!” he said: the sentence goes on, unless a colon led to the quotation or another follows.
    before = text[max(gap.start() - _LONGEST_QUOTATION, 0) : gap.start()]
    introduction = before[: max(0, *map(before.rfind, _WIDE_OPENERS))].rstrip()
    is_followed = _compiled(f"[{_WIDE_OPENERS}]").search(text, cut, gap.end())
    return cut if is_followed or introduction.endswith(("：", ":")) else None


@lru_cache
def _abbreviations(language: str) -> tuple[set[str], set[str]]:
    """Moses' non-breaking prefixes: those that always hold, and those that need a number."""
    # Only the module with the lists is run, since importing all of sacremoses takes 0.4 s.
    package: Any = find_spec("sacremoses")
    spec: Any = PathFinder.find_spec(
        "_data_nonbreaking_prefixes", package.submodule_search_locations
    )
    spec.loader.exec_module(module := module_from_spec(spec))
    lists = module.NONBREAKING_PREFIXES
    text = lists.get(f"nonbreaking_prefix.{language}") or lists["nonbreaking_prefix.en"]
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
    numeric = {line.split()[0] for line in lines if "#NUMERIC_ONLY#" in line}
    return {line.split()[0] for line in lines} - numeric, numeric
