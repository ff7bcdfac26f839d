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
from pathlib import Path

from mtkit import __version__
from mtkit.data.clean_text import CleanText, write_clean_text
from mtkit.data.description import Description
from mtkit.data.encoding import assemble, nothing_left
from mtkit.data.kinds import kind_of
from mtkit.data.sources import Sources
from mtkit.data.vocabulary import learn_from
from mtkit.store.prepared import META_FILE, Prepared, read_meta
from mtkit.store.report import REPORT_FILE, Report, read_report
from mtkit.text.subwords import SUBWORDS_FILE, TARGET_SUBWORDS_FILE, Subwords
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
    (SUBWORDS_FILE, TARGET_SUBWORDS_FILE, "train.*.tokens", "train.*.offsets", "valid.*", "test.*"),
)


def prepare(
    description: Description,
    out: Path,
    *,
    base: Path = Path(),
    mirror: str | None = None,
    subwords: Subwords | None = None,
    force: bool = False,
) -> Report:
    """Write the prepared folder `out`, with the given `subwords` or with newly learned ones."""
    kind = kind_of(description.languages)
    if subwords:
        kind.check_subwords(subwords)
    work = out.resolve().with_name(f".{out.resolve().name}.work")
    sources = Sources(description, base, mirror, work)
    inputs = _hash_inputs(sources, subwords)
    if not force and _LAYOUT.is_in(out) and read_meta(out).inputs == inputs:
        Prepared.open(out)
        log.info("%s is up to date.", out)
        return read_report(out)
    check_folder_replaceable(out, _LAYOUT, force)
    if any(out.resolve() in path.resolve().parents for path in sources.local_files()):
        raise MtkitError(f"{out} holds files that this command reads. Choose another --out.")

    with exclusive(work, f"Another command is preparing {out}. Wait for it to end."):
        _forget_other_inputs(work, inputs)
        remove_leftovers(work.parent, glob.escape(out.resolve().name))
        clean_folder, subwords_folder = work / "clean", work / "subwords"
        with _discarding_on_error(work, unless=sources.unpacked):
            if not clean_folder.exists():
                sources.check_free_disk()
                sources.download()

        with _discarding_on_error(work):
            if _is_due(clean_folder, "cleaning"):
                sources.unpack()
                write_clean_text(sources, clean_folder)
            shutil.rmtree(sources.unpacked, ignore_errors=True)
            text = CleanText(clean_folder, description.seed)
            if not description.valid:  # never from a machine's output
                text.hold_out([i for i, c in enumerate(description.train) if not c.back_translated])
            if not text.valid or text.kept < (1 if description.valid else 2):
                dropped = sum((corpus.drops.counts for corpus in text.corpora), Counter[str]())
                raise nothing_left(description, dropped)

            if _is_due(subwords_folder, "learning the subwords"):
                with atomic_folder(subwords_folder) as folder:
                    (subwords or learn_from(text, description.vocab_size, kind)).write(folder)

            with atomic_folder(out) as folder:
                report = assemble(folder, description, text, subwords_folder, inputs)
        remove_folder(work)
    return report


def _hash_inputs(sources: Sources, subwords: Subwords | None) -> str:
    # Without defaults, so that a key that a later release adds leaves the folder up to date.
    digest = hashlib.sha256(sources.description.model_dump_json(exclude_defaults=True).encode())
    for path in sources.local_files():
        digest.update(f"{path.stat().st_size} {path.stat().st_mtime_ns}".encode())
    digest.update(subwords.model + (subwords.target_model or b"") if subwords else b"")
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
