"""From the paths on a command line to a description of the dataset."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mtkit.data.description import Cleaning, Corpus, Description, listed, split_directions
from mtkit.data.folders import files_at
from mtkit.formats.corpus.archives import is_zip, zip_members
from mtkit.formats.corpus.pairs import SUFFIXES, require_languages
from mtkit.parsing.treebank import MAX_TREE_PIECES
from mtkit.parsing.trees import tree_files
from mtkit.text.languages import COMPRESSED_SUFFIXES, PARSING
from mtkit.util.errors import MtkitError, UsageError

_EVALUATION = re.compile(r"(?<![a-z])(test|dev|val|valid|validation)(?![a-z])", re.IGNORECASE)
_PACKINGS = ("", *COMPRESSED_SUFFIXES)
_ENDINGS = [kind + packing for kind in ("", ".txt") for packing in _PACKINGS]


def describe_files(
    langs: str,
    train: Sequence[Path],
    valid: Path | Sequence[Path] | None = None,
    test: Path | Sequence[Path] | None = None,
    *,
    columns: str | None = None,
    weights: str | None = None,
    back_translated: Sequence[Path] = (),
) -> Description:
    """Each path is the prefix of two files, one file with both sides, a zip, or a folder.

    With several directions, a path serves each one whose languages it has.
    """
    try:
        directions = split_directions(langs)
    except ValueError as error:
        raise UsageError(f"--langs: {error}") from None
    is_treebank, is_one = directions[0] == PARSING, len(directions) == 1
    chosen = [name.strip() for name in columns.split(",")] if columns is not None else None
    if chosen and (len(chosen) != 2 or not all(chosen) or chosen[0] == chosen[1] or not is_one):
        raise UsageError("--columns takes one direction's two names or numbers: 2,3.")

    def corpora_at(path: Path, **keys: object) -> list[Corpus]:
        corpora, errors = [], []
        for languages in directions:
            try:
                members = _members(path, languages)
                if not is_one and set(members[0]) == {"file"}:
                    _require_in_any(files_at(path), languages)
            except MtkitError as error:
                errors.append(error)
            else:
                named = {"columns": chosen} if is_one else {"langs": "-".join(languages)}
                corpora += [Corpus.model_validate(files | named | keys) for files in members]
        if not corpora:
            raise errors[0]
        return corpora

    def one_each(paths: Path | Sequence[Path] | None) -> Corpus | list[Corpus] | None:
        paths = [paths] if isinstance(paths, Path) else paths or []
        corpora = list(dict.fromkeys(corpus for path in paths for corpus in corpora_at(path)))
        if len({corpus.langs for corpus in corpora}) < len(corpora):
            named = " and ".join(map(str, paths))
            raise MtkitError(f"{named} holds several corpora. Name one for each direction.")
        return (corpora[0] if is_one else corpora) if corpora else None

    paths = [(path, False) for path in train] + [(path, True) for path in back_translated]
    corpora = [
        corpus
        for (path, tagged), weight in zip(paths, _weights(weights, len(paths)), strict=True)
        for corpus in corpora_at(path, weight=weight, back_translated=tagged)
    ]
    for missing in [] if is_one else sorted(set(langs.split(",")) - {x.langs for x in corpora}):
        raise MtkitError(f"No path of --train has {missing}. Add one, or correct --langs.")
    description = Description(
        langs=langs,
        cleaning=Cleaning(max_length=MAX_TREE_PIECES) if is_treebank else Cleaning(),
        train=list(dict.fromkeys(corpora)),  # `--train corpus.*` names each corpus twice
        valid=one_each(valid),
        test=one_each(test),
    )
    _refuse_undeclared_test_sets(description)
    return description


def _members(path: Path, languages: tuple[str, str]) -> list[dict[str, str]]:
    """Return the files of each corpus at `path`, under the keys of a description."""
    if languages != PARSING:
        is_archive = is_zip(path) and path.is_file()
        return _in_zip(path, languages) if is_archive else [_at(path, languages)]
    if not any(file.is_file() for file in tree_files(path)):
        raise MtkitError(f"{path} does not exist, or holds no files. Check the path.")
    return [{"file": str(path)}]


def _require_in_any(files: list[Path], languages: tuple[str, str]) -> None:
    for file in files[:-1]:
        with suppress(MtkitError):
            return require_languages(file, languages)
    return require_languages(files[-1], languages)


def _refuse_undeclared_test_sets(description: Description) -> None:
    """A folder's test.tmx would be trained on, unless --valid or --test keeps its text out."""
    held_out = [*listed(description.valid), *listed(description.test)]
    declared = {file.resolve() for x in held_out if x.file for file in files_at(Path(x.file))}
    for folder in (Path(x.file) for x in description.train if x.file and not x.archive):
        for file in files_at(folder):
            is_test_set = file.parent == folder and _EVALUATION.match(file.name)
            if is_test_set and file.resolve() not in declared:
                raise MtkitError(
                    f"{folder} holds {file.name}, which should not be trained on. Give it as "
                    "--valid or --test, or name the files to train on."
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


def _endings(language: str) -> list[str]:
    return [f".{code}{ending}" for code in (language, language.upper()) for ending in _ENDINGS]


def _prefix(name: str, languages: tuple[str, str]) -> str | None:
    """Return `corpus` for corpus.en.gz."""
    endings = (ending for language in languages for ending in _endings(language))
    return next((name.removesuffix(each) for each in endings if name.endswith(each)), None)


def _at(path: Path, languages: tuple[str, str]) -> dict[str, str]:
    prefix = _prefix(str(path), languages) if path.is_file() else str(path)
    if prefix is None:
        return {"file": str(path)}
    if path.is_dir() and not any(Path(prefix + x).is_file() for x in _endings(languages[0])):
        if files_at(path):
            return {"file": str(path)}
        raise MtkitError(
            f"{path} is a folder with no TMX, XLIFF, PO or MO file. Name the files in it, "
            f"as in {path}/*.tsv."
        )
    sides = {}
    for side, language in zip(("source", "target"), languages, strict=True):
        names = [prefix + ending for ending in _endings(language)]
        existing = [name for name in names if Path(name).is_file()]
        if not existing:
            missing = str(path) if path.name.lower().endswith(SUFFIXES) else names[0]
            raise MtkitError(
                f"{missing} does not exist, compressed or not. Give a file with both languages, "
                f"or the prefix of two: `corpus` for corpus.{languages[0]} and .{languages[1]}."
            )
        sides[side] = existing[0]
    return sides


def _in_zip(path: Path, languages: tuple[str, str]) -> list[dict[str, str]]:
    """OPUS's zips hold NAME.de-en.en and NAME.de-en.de, beside files that we pass over."""
    names = zip_members(path)
    corpora = [
        {"source": source, "target": target}
        for prefix in dict.fromkeys(_prefix(name, languages) for name in names)
        for ending in _ENDINGS
        for source, target in [(f"{prefix}.{language}{ending}" for language in languages)]
        if source in names and target in names
    ]
    endings = tuple(suffix + packing for suffix in SUFFIXES for packing in _PACKINGS)
    corpora = corpora or [{"file": name} for name in names if name.lower().endswith(endings)]
    texts = [name for name in names if name.endswith(".txt") and not name.startswith("_")]
    corpora = corpora or [{"file": name} for name in texts if len(texts) == 1]
    firsts = [next(iter(files.values())) for files in corpora]
    if len(corpora) > 1 and (held_out := next(filter(_EVALUATION.search, firsts), None)):
        raise MtkitError(
            f"{path} holds {held_out}, which should not be trained on. Unpack it, and name its "
            "files under --train, --valid and --test."
        )
    if not corpora:
        raise MtkitError(
            f"{path} holds no NAME.{languages[0]} with NAME.{languages[1]}, and no file with both, "
            f"but: {', '.join(names[:8]) or 'nothing'}. Check --langs."
        )
    return [files | {"archive": str(path)} for files in corpora]
