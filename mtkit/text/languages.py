"""Language codes, as they appear in `--langs en-de` and in file names."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

PARSING = ("words", "trees")  # what a parser has in place of languages
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_CODE = r"[A-Za-z]{2,3}(?:_[A-Za-z0-9]{2,8})*"
_FILE_TYPES = {"txt", "ref", "hyp", "out", "tok", "raw", "tsv", "csv", "sgm", "src", "tgt", "trg"}
_WESTERN = (
    "af br ca da de en es eu fi fo fr ga gd gl id is it la lb ms nb nl nn no oc pt sq sv sw tl"
)


def split_pair(pair: str) -> tuple[str, str]:
    if pair == "-".join(PARSING):
        return PARSING
    match = re.fullmatch(f"({_CODE})-({_CODE})", pair)
    if not match or match[1].lower() == match[2].lower():
        raise ValueError(f"{pair!r} is not two different language codes, as in en-de or en-pt_BR.")
    return match[1], match[2]


def base_language(code: str) -> str:
    """`pt` for `pt_BR` or `PT-br`."""
    return re.split("[-_]", code)[0].lower()


def fits_windows_1252(code: str) -> bool:
    return base_language(code) in _WESTERN.split()


@cache
def language_names(code: str, *spoken: str) -> frozenset[str]:
    """What people call a language, in lower case: de, deu, ger, german, deutsch.

    Its name is given in English, in itself, and in each of the languages `spoken`.
    """
    from babel import Locale, UnknownLocaleError
    from babel.core import get_global

    aliases = get_global("language_aliases")
    base = aliases.get(base_language(code), base_language(code))
    names = {base, base_language(code), *(alias for alias in aliases if aliases[alias] == base)}
    for speaker in {"en", base, *map(base_language, spoken)}:
        with suppress(UnknownLocaleError, ValueError, KeyError):
            names.add(Locale.parse(speaker).languages[base].lower())
    return frozenset(names)


def space_of(code: str) -> str:
    """What stands between two words or sentences."""
    return "" if base_language(code) in ("zh", "ja") else " "


def language_of_file(path: Path) -> str | None:
    """`de` for `test.de`, `test.de.gz` or `test.de.txt`."""
    for suffix in reversed(path.suffixes):
        code = suffix[1:]
        if suffix not in COMPRESSED_SUFFIXES and code.lower() not in _FILE_TYPES:
            return base_language(code) if re.fullmatch(_CODE, code.replace("-", "_")) else None
    return None
