"""Language codes, as they appear in `--langs en-de` and in file names."""

import re
from pathlib import Path

from mtkit.text.lines import COMPRESSED_SUFFIXES

_CODE = r"[A-Za-z]{2,3}(?:_[A-Za-z0-9]{2,8})*"
_FILE_TYPES = {"txt", "ref", "hyp", "out", "tok", "raw", "tsv", "csv", "sgm", "src", "tgt", "trg"}


def split_pair(pair: str) -> tuple[str, str]:
    match = re.fullmatch(f"({_CODE})-({_CODE})", pair)
    if not match or match[1].lower() == match[2].lower():
        raise ValueError(f"{pair!r} is not two different language codes, as in en-de or en-pt_BR.")
    return match[1], match[2]


def base_language(code: str) -> str:
    """`pt` for `pt_BR` or `PT-br`."""
    return re.split("[-_]", code)[0].lower()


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
