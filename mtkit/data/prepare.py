"""From a description to a prepared folder: unpack, clean, learn the subwords, encode.

Each stage leaves its result in a work folder, so an interrupted command goes on where it was.
"""

import glob
import hashlib
import logging
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mtkit import __version__
from mtkit.data.clean_text import CleanText, write_clean_text
from mtkit.data.description import Description
from mtkit.data.encoding import assemble, nothing_left
from mtkit.data.kinds import kind_of
from mtkit.data.sources import Sources
from mtkit.data.vocabulary import LINEAGE_FILE, Borrowed, make_vocabulary
from mtkit.store.prepared import META_FILE, Prepared, read_meta
from mtkit.store.report import REPORT_FILE, Report, read_report
from mtkit.store.shortlist import SHORTLIST_FILE
from mtkit.text.subwords import SUBWORDS_FILE, TARGET_SUBWORDS_FILE
from mtkit.util.errors import MtkitError
from mtkit.util.files import (
    Layout,
    atomic_folder,
    check_folder_replaceable,
    exclusive,
    remove_folder,
    remove_leftovers,
)

log = logging.getLogger(__name__)

_LAYOUT = Layout(
    (META_FILE, REPORT_FILE),
    (
        SUBWORDS_FILE,
        TARGET_SUBWORDS_FILE,
        SHORTLIST_FILE,
        "train.*.tokens",
        "train.*.offsets",
        "valid.*",
        "test.*",
    ),
)


def prepare(
    description: Description,
    out: Path,
    *,
    base: Path = Path(),
    mirror: str | None = None,
    borrowed: Borrowed | None = None,
    force: bool = False,
) -> Report:
    """Write the prepared folder `out`, with borrowed subwords or with newly learned ones."""
    if borrowed:
        kind_of(description.languages).check_subwords(borrowed.subwords)
    work = out.resolve().with_name(f".{out.resolve().name}.work")
    sources = Sources(description, base, mirror, work)
    inputs = _hash_inputs(sources, borrowed)
    if not force and _LAYOUT.is_in(out) and read_meta(out).inputs == inputs:
        Prepared.open(out, thoroughly=True)
        log.info("%s is up to date.", out)
        return read_report(out)
    check_folder_replaceable(out, _LAYOUT, force)
    if any(out.resolve() in path.resolve().parents for path in sources.local_files()):
        raise MtkitError(f"{out} holds files that this command reads. Choose another --out.")

    with exclusive(work, f"Another command is preparing {out}. Wait for it to end."):
        _forget_other_inputs(work, inputs)
        remove_leftovers(work.parent, glob.escape(out.resolve().name))
        parts = {work / f"clean-{part.langs}": part for part in description.parts()}
        subwords_folder = work / "subwords"
        with _discarding_on_error(work, unless=sources.unpacked):
            if not all(folder.exists() for folder in parts):
                sources.check_free_disk()
                sources.download()

        with _discarding_on_error(work):
            for folder, part in parts.items():
                if _is_due(folder, "cleaning"):
                    sources.unpack()
                    write_clean_text(replace(sources, description=part), folder)
            shutil.rmtree(sources.unpacked, ignore_errors=True)
            texts = [_open_text(folder, part) for folder, part in parts.items()]

            if _is_due(subwords_folder, "learning the subwords"):
                with atomic_folder(subwords_folder) as folder:
                    subwords, lineage = make_vocabulary(description, texts, borrowed)
                    subwords.write(folder)
                    (folder / LINEAGE_FILE).write_text(lineage.model_dump_json(), "utf-8")

            with atomic_folder(out) as folder:
                report = assemble(folder, description, texts, subwords_folder, inputs, borrowed)
        remove_folder(work)
    return report


def _open_text(folder: Path, part: Description) -> CleanText:
    text = CleanText(folder, part.seed)
    if not part.valid and text.kept:  # never from a machine's output
        text.hold_out([i for i, corpus in enumerate(part.train) if not corpus.back_translated])
    if not text.valid or text.kept <= (0 if part.valid else len(text.valid)):
        raise nothing_left(part, sum((each.drops.counts for each in text.corpora), Counter[str]()))
    return text


def _hash_inputs(sources: Sources, borrowed: Borrowed | None) -> str:
    # Without defaults, so that a key that a later release adds leaves the folder up to date.
    digest = hashlib.sha256(sources.description.model_dump_json(exclude_defaults=True).encode())
    for path in sources.local_files():
        digest.update(f"{path.stat().st_size} {path.stat().st_mtime_ns}".encode())
    if borrowed:
        digest.update(borrowed.subwords.model + (borrowed.subwords.target_model or b""))
        changes = borrowed.prompt, borrowed.trim, borrowed.extend
        digest.update(repr(changes).encode() if any(changes) else b"")
    return digest.hexdigest()[:16]


def _forget_other_inputs(work: Path, inputs: str) -> None:
    stamp = work / f"{__version__}-{inputs}"
    if not stamp.exists():
        for stage in work.iterdir():
            if stage.is_dir():
                remove_folder(stage)
        stamp.mkdir()
    for folder in (work, work / "unpacked"):
        remove_leftovers(folder)


@contextmanager
def _discarding_on_error(work: Path, unless: Path | None = None) -> Iterator[None]:
    """Bad input must change, which voids the stages. Any other stop keeps them."""
    try:
        yield
    except MtkitError:
        if not (unless and unless.exists()):
            remove_folder(work)
        raise


def _is_due(result: Path, stage: str) -> bool:
    if result.exists():
        log.info("Skipping %s, which an earlier command finished.", stage)
    return not result.exists()
