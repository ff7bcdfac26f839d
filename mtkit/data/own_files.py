"""From the paths on a command line to a description of the dataset."""

import re
from collections.abc import Sequence
from pathlib import Path

from mtkit.corpus.archives import is_zip, zip_members
from mtkit.corpus.pairs import SUFFIXES
from mtkit.data.description import Corpus, Description
from mtkit.data.kinds import kind_of
from mtkit.text.languages import COMPRESSED_SUFFIXES, split_pair
from mtkit.util.errors import MtkitError, UsageError

_EVALUATION = re.compile(r"(?<![a-z])(test|dev|val|valid|validation)(?![a-z])", re.IGNORECASE)
_PACKINGS = ("", *COMPRESSED_SUFFIXES)
_ENDINGS = [kind + packing for kind in ("", ".txt") for packing in _PACKINGS]


def describe_files(
    langs: str,
    train: Sequence[Path],
    valid: Path | None = None,
    test: Path | None = None,
    *,
    columns: str | None = None,
    weights: str | None = None,
    back_translated: Sequence[Path] = (),
) -> Description:
    """Each path is the prefix of two files, one file with both sides, or a zip of either."""
    try:
        languages = split_pair(langs)
    except ValueError as error:
        raise UsageError(f"--langs: {error}") from None
    kind = kind_of(languages)
    chosen = [name.strip() for name in columns.split(",")] if columns is not None else None
    if chosen and (len(chosen) != 2 or not all(chosen) or chosen[0] == chosen[1]):
        raise UsageError("--columns takes the source's and the target's name or number: 2,3.")

    def corpora_at(path: Path, **keys: object) -> list[Corpus]:
        if kind.takes_folders:
            if not any(file.is_file() for file in kind.files_at(path)):
                raise MtkitError(f"{path} does not exist, or holds no files. Check the path.")
            found = [{"file": str(path)}]
        else:
            found = _in_zip(path, languages) if _is_zip(path) else [_at(path, languages)]
        return [Corpus.model_validate(files | {"columns": chosen} | keys) for files in found]

    def only(path: Path | None) -> Corpus | None:
        first, *others = corpora_at(path) if path else [None]
        if others:
            raise MtkitError(f"{path} holds several corpora. Unpack it, and name one.")
        return first

    paths = [(path, False) for path in train] + [(path, True) for path in back_translated]
    corpora = [
        corpus
        for (path, tagged), weight in zip(paths, _weights(weights, len(paths)), strict=True)
        for corpus in corpora_at(path, weight=weight, back_translated=tagged)
    ]
    # `--train corpus.*` names each corpus twice.
    return Description(
        langs=langs,
        cleaning=kind.cleaning,
        train=list(dict.fromkeys(corpora)),
        valid=only(valid),
        test=only(test),
    )


def _weights(text: str | None, count: int) -> list[float]:
    try:
        weights = [float(weight) for weight in text.split(",")] if text else [1.0] * count
    except ValueError:
        weights = []
    if len(weights) != count or not all(0 < weight <= 1000 for weight in weights):
        raise UsageError(
            f"--weights takes a number above 0 and up to 1000 for each of the {count} paths of "
            "--train and then --back-translated, such as 3,1."
        )
    return weights


def _is_zip(path: Path) -> bool:
    return is_zip(path) and path.is_file()


def _endings(language: str) -> list[str]:
    return [f".{code}{ending}" for code in (language, language.upper()) for ending in _ENDINGS]


def _prefix(name: str, languages: tuple[str, str]) -> str | None:
    """`corpus` for corpus.en.gz"""
    endings = (ending for language in languages for ending in _endings(language))
    return next((name.removesuffix(each) for each in endings if name.endswith(each)), None)


def _at(path: Path, languages: tuple[str, str]) -> dict[str, str]:
    prefix = _prefix(str(path), languages) if path.is_file() else str(path)
    if prefix is None:
        return {"file": str(path)}
    if path.is_dir() and not any(Path(prefix + x).is_file() for x in _endings(languages[0])):
        raise MtkitError(f"{path} is a folder. Name the files in it, as in {path}/*.tmx.")
    sides = {}
    for side, language in zip(("source", "target"), languages, strict=True):
        names = [prefix + ending for ending in _endings(language)]
        found = [name for name in names if Path(name).is_file()]
        if not found:
            missing = str(path) if path.suffix.lower() in SUFFIXES else names[0]
            raise MtkitError(
                f"{missing} does not exist, compressed or not. Give a file with both languages, "
                f"or the prefix of two: `corpus` for corpus.{languages[0]} and .{languages[1]}."
            )
        sides[side] = found[0]
    return sides


def _in_zip(path: Path, languages: tuple[str, str]) -> list[dict[str, str]]:
    """OPUS's zips hold NAME.de-en.en and NAME.de-en.de, beside files that we pass over."""
    names = zip_members(path)
    found = [
        {"source": source, "target": target}
        for prefix in dict.fromkeys(_prefix(name, languages) for name in names)
        for ending in _ENDINGS
        for source, target in [(f"{prefix}.{language}{ending}" for language in languages)]
        if source in names and target in names
    ]
    endings = tuple(suffix + packing for suffix in SUFFIXES for packing in _PACKINGS)
    found = found or [{"file": name} for name in names if name.lower().endswith(endings)]
    texts = [name for name in names if name.endswith(".txt") and not name.startswith("_")]
    found = found or [{"file": name} for name in texts if len(texts) == 1]
    firsts = [next(iter(files.values())) for files in found]
    if len(found) > 1 and (held_out := next(filter(_EVALUATION.search, firsts), None)):
        raise MtkitError(
            f"{path} holds {held_out}, which should not be trained on. Unpack it, and name its "
            "files under --train, --valid and --test."
        )
    if not found:
        raise MtkitError(
            f"{path} holds no NAME.{languages[0]} with NAME.{languages[1]}, and no file with both, "
            f"but: {', '.join(names[:8]) or 'nothing'}. Check --langs."
        )
    return [files | {"archive": str(path)} for files in found]
