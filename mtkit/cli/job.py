"""The work of `mtkit translate`: read blocks of lines, share them out, and write in order."""

import hashlib
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mtkit import __version__
from mtkit.cli.console import log, suggest
from mtkit.cli.streams import NEXT_ROW, Sink, is_stdin, json_line, open_blocks, open_output
from mtkit.formats.documents.formats import looks_like_document
from mtkit.store.model import CONFIG_FILE
from mtkit.text.languages import PARSING
from mtkit.text.lines import Reading, read_lines
from mtkit.translate.translator import Translation, Translator
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import checksum
from mtkit.util.processes import keep_freed_memory

if TYPE_CHECKING:
    from mtkit.training.distributed import Group


_BLOCK_CHARACTERS = 1 << 20


class Block(NamedTuple):
    before: int  # lines
    sources: list[str]
    targets: list[str]  # to score


class Results(NamedTuple):
    lines: list[str]
    warnings: list[tuple[int, str]]


@dataclass(frozen=True)
class Job:
    file: Path | None
    models: list[Path]
    options: dict[str, Any]
    score: Path | None
    output: Path | None
    json: bool

    @property
    def is_repeatable(self) -> bool:
        return not is_stdin(self.file) and all(x.is_file() for x in (self.file, self.score) if x)

    def run(self, group: "Group | None" = None) -> None:
        """Every process of a group reads all lines and takes its turn of them. The first writes."""
        keep_freed_memory()
        device = str(group.device) if group else None
        translator = Translator.load(self.models, device=device, **self.options)
        segmenter = translator.segmenter(translator.options)
        readings = Reading(segmenter.direction[:1]), Reading(segmenter.direction[1:])
        # Read a file through first: bad input then fails before any output, and the bar has an end.
        total, given = map(_count_lines, (self.file, self.score), readings)
        if self.score and None not in (total, given) and total != given:
            raise self._unequal()
        reference = self._reference(segmenter.direction.target)
        is_typed = is_stdin(self.file) and sys.stdin.isatty()
        rank, size = (group.rank, group.size) if group else (0, 1)

        with ExitStack() as stack:
            sink = Sink(lambda _: None)
            if rank == 0:
                sink = stack.enter_context(open_output(self.output, self._name(translator)))
            done = group.gather(sink.done)[0] if group else sink.done
            if done:
                log.info("Resuming %s after line %s.", self.output, f"{done:,}")
            if is_typed:
                log.info("Type a line and press Enter. Ctrl-D ends.")
            task = progress.Task("Scoring" if self.score else "Translating", "lines", total, done)
            if not (is_typed or (sys.stdout.isatty() and not self.output)):  # it would tangle
                stack.enter_context(progress.display(task))
            blocks = self._blocks(readings, done, translator.block_lines)
            while turn := list(islice(blocks, size)):
                own = (
                    self._results(translator, turn[rank], task) if turn[rank:] else Results([], [])
                )
                for lines, warnings in group.gather(own) if group else [own]:
                    for number, message in warnings:
                        log.warning("Line %d: %s", number, message)
                    sink.write(lines)
                task.done = turn[-1].before + len(turn[-1].sources)

        if segmenter.glossary and not (segmenter.glossary.has_matched or done or size > 1):
            warn_of_no_match(self.options["glossary"])
        lines_done = progress.format_count(task.done, "line")
        log.info("Wrote the results for %s to %s.", lines_done, self.output or "standard output")
        if not (is_typed or self.json or self.score or "nbest" in self.options):
            trees = ["--trees"] * (segmenter.direction == PARSING)
            suggest("score", self.output or "HYP", "--ref", reference or "REF", *trees)

    def _blocks(self, readings: tuple[Reading, Reading], done: int, size: int) -> Iterator[Block]:
        """A file's are the same in every run, and so are its batches. A pipe's are what has
        come."""
        targets = read_lines(self.score, readings[1]) if self.score else iter(())
        with open_blocks(self.file, readings[0]) as arriving:
            before = 0
            for sources in (
                _regular(chain.from_iterable(arriving), size) if self.is_repeatable else arriving
            ):
                if not before and (kind := looks_like_document(str(self.file or ""), sources)):
                    log.warning(
                        "This looks like a document (%s), which `mtkit translate-file` would "
                        "keep whole.",
                        kind,
                    )
                paired, skipped = list(islice(targets, len(sources))), max(done - before, 0)
                if self.score and len(paired) < len(sources):
                    raise self._unequal()
                if sources[skipped:]:
                    yield Block(before + skipped, sources[skipped:], paired[skipped:])
                before += len(sources)
        if next(targets, None) is not None:
            raise self._unequal()

    def _results(self, translator: Translator, block: Block, task: progress.Task) -> Results:
        task.done = block.before
        if self.score:
            scores = translator.score_block(block.sources, block.targets, task)
            return Results(
                [json_line(asdict(x)) if self.json else f"{x.score:.6f}" for x in scores], []
            )
        found = list(
            enumerate(translator.search_block(block.sources, task, warn=False), block.before + 1)
        )
        warnings = [
            (number, x.partition(": ")[2]) for number, own in found for x in own[0].warnings
        ]
        return Results([self._formatted(*each) for each in found], warnings)

    def _formatted(self, number: int, found: list[Translation]) -> str:
        if self.json:
            objects = [
                {name: x for name, x in vars(each).items() if x is not None} for each in found
            ]
            return json_line(objects[0] | ({"nbest": objects} if "nbest" in self.options else {}))
        if "nbest" in self.options:
            return NEXT_ROW.join(f"{number}\t{each.score:.6f}\t{each.text}" for each in found)
        return found[0].text

    def _name(self, translator: Translator) -> str:
        """The same for two runs only if they must write the same."""
        glossary = self.options.get("glossary")
        files = [
            self.file,
            self.score,
            glossary and Path(glossary),
            *(x / CONFIG_FILE for x in translator.folders),
        ]
        if not (self.output and self.is_repeatable and all(x.is_file() for x in files if x)):
            return uuid.uuid4().hex
        facts = [
            __version__,
            sorted(self.options.items()),
            self.json,
            [x and checksum(x) for x in files],
        ]
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]

    def _reference(self, language: str) -> Path | None:
        """Never our own output: that is `output`, or a file that the shell has just emptied."""
        path = self.file.parent / f"{self.file.stem}.{language}" if self.file else None
        return (
            path
            if path and path != self.output and path.is_file() and path.stat().st_size
            else None
        )

    def _unequal(self) -> MtkitError:
        return MtkitError(
            f"{self.file or 'Standard input'} and {self.score} differ in their number of lines. "
            "Give one translation for each line."
        )


def warn_of_no_match(glossary: object) -> None:
    log.warning(
        "No term of %s occurs in the text. Check its languages and the order of its columns.",
        glossary,
    )


def _regular(lines: Iterator[str], most: int) -> Iterator[list[str]]:
    block: list[str] = []
    characters = 0
    for line in lines:
        block.append(line)
        characters += len(line)
        if len(block) == most or characters > _BLOCK_CHARACTERS:
            yield block
            block, characters = [], 0
    yield from [block] if block else []


def _count_lines(path: Path | None, reading: Reading) -> int | None:
    quietly = replace(reading, quiet=True)
    return sum(1 for _ in read_lines(path, quietly)) if path and path.is_file() else None
