"""From a description to a prepared folder: unpack, clean, learn the subwords, encode, filter.

Each stage leaves its result in a work folder, so an interrupted command goes on where it was.
"""

import glob
import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mtkit import __version__
from mtkit.data.audit import write_audit
from mtkit.data.cleaning import PairTable, write_table
from mtkit.data.description import Description
from mtkit.data.diagnostics import check_corpora
from mtkit.data.encoding import EncodedPairs, write_prepared
from mtkit.data.filtering import drop_bad_pairs
from mtkit.data.held_out import hold_out
from mtkit.data.sources import Sources
from mtkit.data.vocabulary import LINEAGE_FILE, Borrowed, borrowing_problems, make_vocabulary
from mtkit.store.prepared import META_FILE, Prepared, read_meta
from mtkit.store.report import REPORT_FILE, Report, read_report
from mtkit.store.shortlist import SHORTLIST_FILE
from mtkit.text.subwords import SUBWORDS_FILE, TARGET_SUBWORDS_FILE
from mtkit.util.errors import MtkitError
from mtkit.util.files import (
    Layout,
    atomic_file,
    atomic_folder,
    check_file_replaceable,
    check_folder_replaceable,
    exclusive,
    hidden_beside,
    make_folder,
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
    audit: Path | None = None,
    force: bool = False,
) -> Report:
    """Write the prepared folder `out`, with borrowed subwords or with newly learned ones."""
    if borrowed:
        borrowed.check_fits(description)
    work = hidden_beside(out.resolve(), "work")
    sources = Sources(description, base, mirror, work)
    files = sources.local_files()
    inputs = _hash_inputs(description, files, borrowed)
    is_current = not force and _LAYOUT.is_in(out) and read_meta(out).inputs == inputs
    if is_current and not audit:
        Prepared.open(out, thoroughly=True)
        log.info("%s is up to date.", out)
        return read_report(out)
    check_folder_replaceable(out, _LAYOUT, force or is_current)
    if any(out.resolve() in path.resolve().parents for path in files):
        raise MtkitError(f"{out} holds files that this command reads. Choose another --out.")
    if audit:
        check_file_replaceable(audit, "--audit", force, files)
        if audit.resolve().is_relative_to(out.resolve()):
            raise MtkitError(f"{out} is replaced as a whole. Choose an --audit outside it.")

    make_folder(work, like=files)
    with exclusive(work, f"Another command is preparing {out}. Wait for it to end."):
        _forget_other_inputs(work, inputs)
        remove_leftovers(work.parent, glob.escape(out.resolve().name))
        parts = {work / f"clean-{part.langs}": part for part in description.parts()}
        with _discarding_on_error(work, unless=sources.unpacked):
            if not all(folder.exists() for folder in parts):
                sources.check_free_disk()
                sources.download()

        with _discarding_on_error(work):
            for folder, part in parts.items():
                if _is_due(folder, "cleaning"):
                    sources.unpack()
                    write_table(replace(sources, description=part), folder)
            shutil.rmtree(sources.unpacked, ignore_errors=True)
            tables = [PairTable(folder, part) for folder, part in parts.items()]
            problems = [problem for table in tables for problem in check_corpora(table)]
            overlap = hold_out(tables)

            if _is_due(subwords_folder := work / "subwords", "learning the subwords"):
                with atomic_folder(subwords_folder) as folder:
                    subwords, lineage = make_vocabulary(description, tables, borrowed)
                    subwords.write(folder)
                    (folder / LINEAGE_FILE).write_text(lineage.model_dump_json(), "utf-8")

            encoded = []
            for folder, table in zip(parts, tables, strict=True):
                encoded.append(EncodedPairs(table, subwords_folder, folder))
                drop_bad_pairs(encoded[-1])
                table.require_pairs()
            if borrowed:
                problems += borrowing_problems(tables, encoded[0].subwords, borrowed)
            with atomic_folder(out, like=files) as folder:
                report = write_prepared(
                    folder, description, encoded, subwords_folder, inputs, overlap, problems
                )
            if audit:
                with atomic_file(audit, like=files) as file:
                    write_audit(file, tables)
        remove_folder(work)
    return report


def _hash_inputs(description: Description, files: list[Path], borrowed: Borrowed | None) -> str:
    """The version is among them, since another release may keep other pairs."""
    digest = hashlib.sha256((__version__ + description.model_dump_json()).encode())
    for path in files:
        digest.update(f"{path.stat().st_size} {path.stat().st_mtime_ns}".encode())
    if borrowed:
        digest.update(borrowed.subwords.model + (borrowed.subwords.target_model or b""))
        digest.update(repr((borrowed.prompt, borrowed.trim, borrowed.extend)).encode())
    return digest.hexdigest()[:16]


def _forget_other_inputs(work: Path, inputs: str) -> None:
    stamp = work / inputs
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
