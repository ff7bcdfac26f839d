"""The work of `mtkit translate`: read blocks of lines, share them out, and write in order."""

import hashlib
import logging
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mtkit import __version__
from mtkit.api.streams import NEXT_ROW, Sink, is_stdin, json_line, open_blocks, open_output
from mtkit.config.prompt import Direction
from mtkit.formats.documents.formats import looks_like_document
from mtkit.store.model import CONFIG_FILE
from mtkit.text.lines import Reading, read_lines
from mtkit.translate.translator import Translation, Translator
from mtkit.util import progress
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import Paths, as_paths, check_file_replaceable, checksum
from mtkit.util.processes import started_by_launcher

if TYPE_CHECKING:
    from mtkit.training.distributed import Group

log = logging.getLogger(__name__)

_BLOCK_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class LinesResult:
    path: Path | None  # None for standard output
    lines: int
    direction: Direction


def translate_lines(
    file: str | Path | None = None,
    *,
    model: Paths = None,
    output: str | Path | None = None,
    force: bool = False,
    score: str | Path | None = None,
    json: bool = False,
    devices: int | None = None,
    **options: Any,
) -> LinesResult:
    """Translate a file, or standard input, line for line. `options` are those of `Translator`."""
    file, score, output = (Path(path) if path else None for path in (file, score, output))
    job = Job(file, as_paths(model), options, score, output, json)
    if output:
        check_file_replaceable(output, "--output", force, job.inputs)
    for path in (file, score):
        if path and not is_stdin(path) and not path.exists():  # before the model takes its time
            raise MtkitError(
                f"{path} does not exist. Check the path, or run: echo TEXT | mtkit translate"
            )
    # A cluster's job script may have a rank set, and translate one text by itself.
    if (devices or 1) == 1 and not (started_by_launcher() and job.is_repeatable):
        return job.run()
    if not job.is_repeatable:
        raise UsageError("--devices needs files, which each process can read. It takes no pipe.")

    from mtkit.training.distributed import run_in_processes

    return run_in_processes(job.run, devices)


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

    @property
    def inputs(self) -> list[Path]:
        """The files that the output is made from. Standard input may be one."""
        source = Path("/dev/stdin") if is_stdin(self.file) else self.file
        return [path for path in (source, self.score, *self._glossaries) if path]

    @property
    def _glossaries(self) -> list[Path]:
        given = self.options.get("glossary")
        listed = given if isinstance(given, list | tuple) else [given]
        return [Path(each) for each in listed if isinstance(each, str | Path)]

    def run(self, group: "Group | None" = None) -> LinesResult:
        """Every process of a group reads all lines and takes its turn of them. The first writes."""
        device = str(group.device) if group else None
        translator = Translator.load(self.models, device=device, **self.options)
        pipeline = translator.pipeline(translator.options)
        memories = translator.memory_files()
        if self.output and any(self.output.resolve() == path.resolve() for path in memories):
            raise UsageError(f"{self.output} is part of --memory. Choose another --output.")
        readings = Reading(pipeline.direction[:1]), Reading(pipeline.direction[1:])
        # Read a file through first: bad input then fails before any output, and the bar has an end.
        total, given = map(_count_lines, (self.file, self.score), readings)
        if self.score and None not in (total, given) and total != given:
            raise self._unequal()
        is_typed = is_stdin(self.file) and sys.stdin.isatty()
        rank, size = (group.rank, group.size) if group else (0, 1)

        with ExitStack() as stack:
            sink = Sink(lambda _: None)
            if rank == 0:
                sink = stack.enter_context(
                    open_output(self.output, self._name(translator), self.inputs)
                )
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

        if pipeline.glossary and not (pipeline.glossary.has_matched or done or size > 1):
            warn_of_no_match(self.options["glossary"])
        return LinesResult(self.output, int(task.done), pipeline.direction)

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
        warnings = [(number, x.message) for number, own in found for x in own[0].warnings]
        return Results([self._formatted(*each) for each in found], warnings)

    def _formatted(self, number: int, found: list[Translation]) -> str:
        if self.json:
            objects = [{k: x for k, x in asdict(each).items() if x is not None} for each in found]
            return json_line(objects[0] | ({"nbest": objects} if "nbest" in self.options else {}))
        if "nbest" in self.options:
            return NEXT_ROW.join(f"{number}\t{each.score:.6f}\t{each.text}" for each in found)
        return found[0].text

    def _name(self, translator: Translator) -> str:
        """The same for two runs only if they must write the same."""
        files = [
            self.file,
            self.score,
            *self._glossaries,
            *translator.memory_files(),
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

    def _unequal(self) -> MtkitError:
        return MtkitError(
            f"{self.file or 'Standard input'} and {self.score} differ in their number of lines. "
            "Give one translation for each line."
        )


def warn_of_no_match(glossary: object) -> None:
    files = glossary if isinstance(glossary, list | tuple) else [glossary]
    log.warning(
        "No term of %s occurs in the text. Check its languages and the order of its columns.",
        " or ".join(map(str, files)),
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
