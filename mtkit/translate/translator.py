"""Raw text in, raw text out: a Pipeline, a Scheduler and a Backend, in that order and back."""

import logging
import math
import os
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mtkit.backends.base import Backend, SearchOptions, length_penalty
from mtkit.backends.choice import backends_for
from mtkit.config.options import Options
from mtkit.config.prompt import SEVERAL, Direction
from mtkit.convert.hub import hub_name, locate
from mtkit.memory.index import EXACT, Entry, Memory
from mtkit.store.model import ModelSpec
from mtkit.text.languages import space_of
from mtkit.text.subwords import EOS
from mtkit.translate.block import Block
from mtkit.translate.doubts import Doubt
from mtkit.translate.parsing import TreePipeline, is_parser
from mtkit.translate.pipeline import Candidate, Pipeline
from mtkit.translate.scheduler import Scheduler
from mtkit.translate.steps.request import Source
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.progress import Task

if TYPE_CHECKING:
    from mtkit.formats.documents.base import Document

log = logging.getLogger(__name__)

_Location = str | os.PathLike[str]
_AT_LOAD = ("backend", "half", "cuda_graphs", "uses_int8", "memory")
_OF_PIPELINE = {"langs", "split", "protect", "keep", "align", "nbest", "sample", "mbr", "no_repeat"}
_UNITS_AT_ONCE = 4096
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # log P / length penalty, summed over the line's sentences
    alignment: tuple[tuple[int, int], ...] | None = None  # with the option `align`
    warnings: tuple[Doubt, ...] = ()  # each is a str: a kind, a colon and a message
    confidence: float = 0.0  # from 0 to 1; it ranks the translations of different lines
    match: int = 0  # with the memory, from 0 to 100; from 99 on, the text is the memory's
    entry: Entry | None = None  # the one that matches


@dataclass(frozen=True)
class Scores:
    """How likely a given translation is. A pair that is too long has -inf, and no pieces."""

    score: float  # log P / length penalty, as search scores it
    log_prob: float
    pieces: list[str]  # the last is </s>
    piece_log_probs: list[float]


class Translator:
    """A loaded model; `load` makes one. Several threads may call its methods at once."""

    def __init__(
        self, model: ModelSpec, backends: Sequence[Callable[[], Backend]], options: Options, /
    ) -> None:
        """A search goes to the first of `backends` that supports it. Each is built on first use."""
        self.model, self.options = model, options
        self.folders: list[Path] = []
        self._schedulers = [cache(lambda build=build: Scheduler(build())) for build in backends]
        self._pipelines: dict[str, Pipeline] = {}
        self._memories: dict[Direction, Memory] = {}
        self._memory_lock = threading.RLock()
        # One with several directions may be told its direction with each call.
        if options.langs or model.config.source_language != SEVERAL:
            self.pipeline(options)
            self.memory()
        search = self._search_options(options)
        self.backend = self._scheduler_for(search).backend  # so that a bad model fails now
        self.block_lines = max(1024, self.backend.batch_tokens(search) // 2)  # to fill batches

    @classmethod
    def load(
        cls,
        path: _Location | Sequence[_Location] | None = None,
        *,
        device: str | None = None,
        **options: Any,
    ) -> "Translator":
        """Load a model, checkpoint or run; several are an ensemble.

        The options are those of `mtkit translate`, with `_` for `-`.
        """
        chosen = Options().updated(options)
        paths = [path] if isinstance(path, str | os.PathLike) else path or []
        folders = [locate(Path(each)) for each in paths] or [locate(None)]
        members = [(ModelSpec.read(folder), folder) for folder in folders]
        model = _as_ensemble(members)
        names = (
            str(x) if hub_name(Path(x)) else str(y)
            for x, y in zip(paths or folders, folders, strict=True)
        )
        langs = chosen.langs or model.config.langs.replace(
            f"{SEVERAL}-{SEVERAL}", "several languages"
        )
        log.info("Translating %s with %s.", langs, ", ".join(names))
        translator = cls(model, backends_for(members, chosen, device and str(device)), chosen)
        translator.folders = folders
        return translator

    def translate(self, lines: Iterable[str], **options: Any) -> list[str]:
        """The best translation of each line. Options given here hold for this call."""
        return [best.text for best, *_ in self.search(lines, **options)]

    def search(self, lines: Iterable[str], **options: Any) -> list[list[Translation]]:
        """The `nbest` translations of each line, with their scores."""
        return self.search_block(_checked(lines), Task(""), self._for_call(options))

    def score(self, lines: Iterable[str], translations: Iterable[str]) -> list[Scores]:
        """How likely the model finds each given translation. Lines are not split."""
        sources, targets = _checked(lines), _checked(translations)
        if len(sources) != len(targets):
            raise UsageError(f"{len(sources)} lines need as many translations, not {len(targets)}.")
        return self.score_block(sources, targets, Task(""))

    def remember(self, source: str, target: str, langs: str | None = None) -> None:
        """Add a translation to the memory, where it beats all earlier ones. No file is changed."""
        if not all(map(str.strip, _checked([source, target]))):
            raise UsageError("Give a source and its translation, neither of them blank.")
        self.remember_pairs([(source, target)], langs)

    def translate_file(
        self,
        path: _Location,
        output: _Location,
        *,
        force: bool = False,
        update: bool = False,
        redo_fuzzy: bool = False,
        **options: Any,
    ) -> None:
        """Translate a document, whose suffix tells its format, as `mtkit translate-file` does."""
        from mtkit.formats.documents.updates.output import TranslatedOutput, check_output

        chosen, source, target = self._for_call(options), Path(path), Path(output)
        check_output(target, force, update, [source, *self.memory_files()])
        direction = self.pipeline(chosen).direction
        file = TranslatedOutput(source, target, direction, update, redo_fuzzy=redo_fuzzy)
        self.translate_units(file.document, file.wanted, Task(""), chosen)
        file.write()
        for number, message in file.document.messages():
            log.warning("%s, line %d: %s", source, number, message)

    # The rest is private to mtkit. A block's lines follow those that `task` has counted.

    def memory(self, langs: str | None = None) -> Memory:
        """Give a direction's memory as it is now. The files are read on its first use."""
        if not (self.options.memory or self._memories):  # finding a direction takes time
            return Memory()
        direction = self.direction(langs)
        with self._memory_lock:
            if self.options.memory and direction not in self._memories:
                from mtkit.memory.files import read_memory  # slow to import

                is_meant = direction == self.direction(None)
                self._memories[direction] = read_memory(self.options.memory, direction, is_meant)
            return self._memories.get(direction, Memory())

    def remember_pairs(self, pairs: Iterable[tuple[str, str]], langs: str | None) -> None:
        with self._memory_lock:
            self._memories[self.direction(langs)] = self.memory(langs).plus(pairs)

    def memory_files(self) -> list[Path]:
        """List the files that `memory` stands for, which no output may replace."""
        if not self.options.memory:
            return []
        from mtkit.memory.files import files_of

        return files_of(self.options.memory, self.direction(None))

    def search_block(
        self,
        texts: Sequence[Source],
        task: Task,
        options: Options | None = None,
        warn: bool = True,
    ) -> list[list[Translation]]:
        options, first = options or self.options, int(task.done) + 1
        lists = self.candidates(texts, task, options)
        for number, (best, *_) in enumerate(lists if warn else (), first):
            for doubt in best.warnings:
                log.warning("Line %d: %s", number, doubt.message)

        def public(each: Candidate) -> Translation:
            links = each.links if options.align else None
            return Translation(
                each.text, each.score, links, each.warnings, each.confidence, each.match, each.entry
            )

        return [list(map(public, candidates)) for candidates in lists]

    def translate_document(self, document: "Document", task: Task, options: Options) -> bytes:
        self.translate_units(document, range(len(document.units)), task, options)
        return document.write()

    def translate_units(
        self, document: "Document", indices: Sequence[int], task: Task, options: Options
    ) -> None:
        """Give a document the outcomes of these units. Its own translations beat the memory's."""
        from mtkit.formats.documents.passages import Outcome

        memory = self.memory(options.langs)
        for each in (document, document.context.earlier):
            if each and indices:
                memory = memory.plus(each.confirmed, Path(each.name).name)
        wanted = set(indices)
        for compound in (x for x in document.compounds if memory and x.units[0] in wanted):
            for score, entry in memory.find(compound.text)[:1]:
                if score == EXACT and compound.take(entry.target):
                    outcome = Outcome([entry.target], (), 1.0, score, astuple(entry))
                    document.accept(compound.units[0], outcome)
                    wanted.difference_update(compound.units)
        indices = sorted(wanted)
        for start in range(0, len(indices), _UNITS_AT_ONCE):
            block = indices[start : start + _UNITS_AT_ONCE]
            lists = self.candidates([document.units[x] for x in block], task, options, memory)
            for index, (best, *_) in zip(block, lists, strict=True):
                known = astuple(best.entry) if best.entry else ()
                outcome = Outcome(best.markup, best.warnings, best.confidence, best.match, known)
                document.accept(index, outcome)

    def candidates(
        self, texts: Sequence[Source], task: Task, options: Options, memory: Memory | None = None
    ) -> list[list[Candidate]]:
        """Give the n-best list of each line or unit. A `memory` takes the place of its own."""
        search = self._search_options(options)
        block = Block(self.pipeline(options), self._scheduler_for(search), search, task)
        return block.translate(texts, memory or self.memory(options.langs))

    def score_block(
        self, sources: Sequence[str], targets: Sequence[str], task: Task
    ) -> list[Scores]:
        first, pipeline = int(task.done) + 1, self.pipeline(self.options)
        numbers, pairs = range(first, first + len(sources)), {}
        for number, source, target in zip(numbers, sources, targets, strict=True):
            pair, forced = pipeline.pair(source, target, number)
            if max(map(len, pair)) > (most := self.model.max_pieces):
                log.warning("Line %d has more than %d pieces, and gets no score.", number, most)
            else:
                pairs[number] = pair, forced
        search = self._search_options(self.options)
        scored = self.backend.score([pair for pair, _ in pairs.values()])
        results = dict.fromkeys(numbers, Scores(-math.inf, -math.inf, [], []))
        for (number, (pair, forced)), log_probs in zip(pairs.items(), scored, strict=True):
            log_probs[:forced] = [0.0] * forced  # as in search
            score = sum(log_probs) / length_penalty(len(log_probs), search.alpha)
            names = self.model.subwords.names([*pair[1], EOS])
            results[number] = Scores(score, sum(log_probs), names, log_probs)
        task.done += len(sources)
        return list(results.values())

    def pipeline(self, options: Options) -> Pipeline:
        if options.align and not self.can_align(options.langs):
            raise UsageError(
                "--align is for translations whose two languages have spaces between words."
            )
        kind = TreePipeline if is_parser(self.model) else Pipeline
        if options.glossary != self.options.glossary:  # its file may change between two calls
            return kind(self.model, options)
        key = options.model_dump_json(include=_OF_PIPELINE)
        return self._pipelines.get(key) or self._pipelines.setdefault(
            key, kind(self.model, options)
        )

    def can_align(self, langs: str | None) -> bool:
        return not is_parser(self.model) and all(map(space_of, self.model.prompt_for(langs)[1]))

    def direction(self, langs: str | None) -> Direction:
        """Give a direction in its usual codes, without building a pipeline for it."""
        prompt, own = self.model.prompt_for(langs := langs or self.options.langs)
        return prompt.usual_direction(own, langs)

    def _for_call(self, changes: dict[str, Any]) -> Options:
        options = self.options.updated(changes) if changes else self.options
        if any(getattr(options, name) != getattr(self.options, name) for name in _AT_LOAD):
            raise UsageError(
                "Give backend, half, cuda_graphs, int8, fast and memory to Translator.load."
            )
        return options

    def _search_options(self, options: Options) -> SearchOptions:
        defaults = self.model.config.search
        suited = self.model.config.shortlist_directions
        has_shortlist = bool(self.model.shortlist)
        if suited and options.uses_shortlist:
            has_shortlist = str(self.model.prompt_for(options.langs)[1]) in suited
        if options.shortlist and not has_shortlist:
            raise UsageError(
                "This model has no shortlist for these languages. Make one with `mtkit shortlist`."
            )
        return SearchOptions(
            beam=options.samples or max(options.beam or defaults.beam, options.nbest),
            alpha=defaults.alpha if options.alpha is None else options.alpha,
            nbest=options.samples or options.nbest,
            margin=None if options.samples else options.margin,
            no_repeat=options.no_repeat,
            shortlist=options.uses_shortlist and has_shortlist,
            sample=bool(options.samples),
            temperature=options.temperature,
            top_k=options.sampled_top_k,
            top_p=options.top_p,
            seed=options.seed,
        )

    def _scheduler_for(self, search: SearchOptions) -> Scheduler:
        for scheduler in self._schedulers:
            if not (missing := scheduler().backend.unsupported(search)):
                return scheduler()
        raise UsageError(f"This backend does not support {missing}. Leave out --backend.")


def _as_ensemble(members: Sequence[tuple[ModelSpec, Path]]) -> ModelSpec:
    """Describe an ensemble by its first member, with the fewest positions of any member."""
    (first, first_folder), *others = members
    for other, folder in others:
        if (other.subwords, other.config.langs, other.config.prompt) != (
            first.subwords,
            first.config.langs,
            first.config.prompt,
        ):
            raise MtkitError(
                f"{folder} and {first_folder} differ in their languages or subwords. An "
                "ensemble's models need data prepared with the same --vocab-from."
            )
    shortest = min((model for model, _ in members), key=lambda model: model.max_pieces)
    return replace(first, config=first.config.model_copy(update={"model": shortest.config.model}))


def _checked(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str):
        raise UsageError("Give a list of lines, not one string: [text].")
    lines = list(lines)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str) or _SURROGATE.search(line):
            raise UsageError(f"Line {number} is not Unicode text: {line!r:.60}. Give a str.")
    return lines
