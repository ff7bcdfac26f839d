"""`prepare`: from a dataset's name or a user's files to a folder that `train` reads."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from mtkit.convert.hub import locate
from mtkit.data import prepare as stages
from mtkit.data.description import Description, load_description
from mtkit.data.own_files import describe_files
from mtkit.data.vocabulary import Borrowed
from mtkit.store.report import Report
from mtkit.text.languages import PARSING
from mtkit.text.subwords import SUBWORDS_FILE
from mtkit.util.errors import UsageError
from mtkit.util.files import Paths, as_paths


class PrepareResult(Report):
    """The fields of report.json, and the prepared folder."""

    path: Path = Field(exclude=True)


def prepare(
    name: str | Path,
    *,
    langs: str | Sequence[str] | None = None,
    train: Paths | None = None,
    valid: Paths | None = None,
    test: Paths | None = None,
    trees: bool = False,
    columns: str | Sequence[str | int] | None = None,
    back_translated: Paths | None = None,
    weights: str | Sequence[float] | None = None,
    temperature: float | None = None,
    language_filter: bool = False,
    similarity_filter: bool | None = None,
    allow_suspect: bool = False,
    audit: str | Path | None = None,
    out: str | Path | None = None,
    mirror: str | Path | None = None,
    vocab_size: int | None = None,
    vocab_from: str | Path | None = None,
    trim_vocab: bool = False,
    extend_vocab: int | None = None,
    force: bool = False,
) -> PrepareResult:
    """Download, clean and encode parallel text. The options are those of `mtkit prepare`."""
    if vocab_size and vocab_from:
        raise UsageError("--vocab-from fixes the vocabulary, so leave out --vocab-size.")
    if (trim_vocab or extend_vocab) and not vocab_from:
        raise UsageError("--trim-vocab and --extend-vocab change the subwords of --vocab-from.")
    if trees:
        if langs or columns or back_translated or language_filter or similarity_filter or not train:
            raise UsageError("--trees needs --train, and takes no option about languages.")
        langs = "-".join(PARSING)

    if langs or train or valid or test or columns or weights or back_translated:
        if not (langs and train):
            raise UsageError("Your own files need both --langs and --train.")
        description = describe_files(
            ",".join(dict.fromkeys(_with_commas(langs).replace(" ", "").split(","))),
            as_paths(train),
            as_paths(valid),
            as_paths(test),
            columns=None if columns is None else _with_commas(columns),
            weights=None if weights is None else _with_commas(weights),
            back_translated=as_paths(back_translated),
        )
        base = Path()
    else:
        description, file = load_description(str(name))
        name, base = file.stem, file.parent
    description = _overridden(
        description,
        {"vocab_size": vocab_size, "temperature": temperature},
        {
            "language_filter": language_filter or None,
            "similarity_filter": similarity_filter,
            "allow_suspect": allow_suspect or None,
        },
    )

    borrowed = None
    if vocab_from:
        folder = Path(vocab_from)
        folder = folder if (folder / SUBWORDS_FILE).exists() else locate(folder)
        borrowed = replace(Borrowed.read(folder), trim=trim_vocab, extend=extend_vocab or 0)
    out = Path(out or Path("data", name))
    report = stages.prepare(
        description,
        out,
        base=base,
        mirror=str(mirror) if mirror else os.environ.get("MTKIT_MIRROR"),
        borrowed=borrowed,
        audit=Path(audit) if audit else None,
        force=force,
    )
    return PrepareResult(**dict(report), path=out)


def _with_commas(values: str | Sequence[object]) -> str:
    return values if isinstance(values, str) else ",".join(map(str, values))


def _overridden(
    description: Description, keys: dict[str, Any], cleaning_keys: dict[str, Any]
) -> Description:
    """Return the description with the keys that options have set, which are those not None."""
    values = description.model_dump()
    for section, options in ((values, keys), (values["cleaning"], cleaning_keys)):
        section |= {key: value for key, value in options.items() if value is not None}
    try:
        return Description.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = problem["loc"][-1]
        raise UsageError(f"{key} is {problem['input']!r}. {problem['msg']}.") from None
