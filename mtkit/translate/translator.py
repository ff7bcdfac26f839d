"""Raw text in, raw text out: a Segmenter, a Scheduler and a Backend, in that order and back."""

import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mtkit.backends.base import Backend, Hypothesis, SearchOptions, Segment, length_penalty
from mtkit.backends.choice import backends_for
from mtkit.config.options import Options
from mtkit.config.prompt import SEVERAL
from mtkit.convert.hub import is_hub_name, locate
from mtkit.parsing.subwords import ParserSubwords
from mtkit.store.model import ModelSpec
from mtkit.text.languages import space_of
from mtkit.text.markup import Markup
from mtkit.text.subwords import EOS
from mtkit.translate.parsing import TreeSegmenter
from mtkit.translate.scheduler import Scheduler
from mtkit.translate.segmenter import Candidate, Segmenter
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import check_file_replaceable, write_bytes
from mtkit.util.progress import Task

if TYPE_CHECKING:
    from mtkit.formats.documents.base import Document

log = logging.getLogger(__name__)

_Location = str | os.PathLike[str]
_AT_LOAD = ("backend", "half", "cuda_graphs", "uses_int8")  # they decide how a backend is built
_OF_SEGMENTER = ("langs", "split", "protect", "align", "nbest", "sample", "mbr", "no_repeat")
_UNITS_AT_ONCE = 4096
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # log P / length penalty, summed over the line's sentences
    alignment: tuple[tuple[int, int], ...] | None = None  # with the option `align`
    warnings: tuple[str, ...] = ()  # each is a kind, a colon and a message


@dataclass(frozen=True)
class Scores:
    """Of a given translation. A pair too long for the model has -inf, and no pieces."""

    score: float  # log P / length penalty, as search scores it
    log_prob: float
    pieces: list[str]  # the last is </s>
    piece_log_probs: list[float]


class Translator:
    """Made by `load`. Every method may be called from several threads at once."""

    def __init__(
        self, model: ModelSpec, backends: Sequence[Callable[[], Backend]], options: Options, /
    ) -> None:
        """A search goes to the first of `backends` that supports it. Each is built on first use."""
        self.model, self.options = model, options
        self.folders: list[Path] = []
        self._schedulers = [cache(lambda build=build: Scheduler(build())) for build in backends]
        self._segmenters: dict[str, Segmenter] = {}
        # One with several directions may be told its direction with each call.
        if options.langs or model.config.source_language != SEVERAL:
            self.segmenter(options)
        search = self._search_options(options)
        backend = self._scheduler_for(search).backend  # so that a bad model fails now
        self.block_lines = max(1024, backend.batch_tokens(search) // 2)  # enough to fill batches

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
            str(x) if is_hub_name(Path(x)) else str(y)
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

    def translate_file(
        self, path: _Location, output: _Location, *, force: bool = False, **options: Any
    ) -> None:
        """Translate a document, whose suffix tells its format. `force` may replace `output`."""
        from mtkit.formats.documents.formats import read_document

        chosen = self._for_call(options)
        check_file_replaceable(Path(output), "output", force, inputs=Path(path))
        document = read_document(Path(path), self.segmenter(chosen).direction)
        content = self.translate_document(document, Task(""), chosen)
        write_bytes(Path(output), content, like=Path(path))

    # The rest is private to mtkit. A block's lines follow those that `task` has counted.

    def search_block(
        self,
        texts: Sequence[str | Markup],
        task: Task,
        options: Options | None = None,
        warn: bool = True,
    ) -> list[list[Translation]]:
        options, first = options or self.options, int(task.done) + 1
        found = self.candidates(texts, task, options)
        for number, candidates in enumerate(found if warn else (), first):
            for _, message in candidates[0].warnings:
                log.warning("Line %d: %s", number, message)

        def public(each: Candidate) -> Translation:
            links = each.links if options.align else None
            return Translation(each.text, each.score, links, tuple(map(": ".join, each.warnings)))

        return [list(map(public, candidates)) for candidates in found]

    def translate_document(
        self, document: "Document", task: Task, options: Options, warn: bool = True
    ) -> bytes:
        translations: list[Markup] = []
        warnings: list[tuple[int, str]] = []
        for start in range(0, len(document.units), _UNITS_AT_ONCE):
            units = document.units[start : start + _UNITS_AT_ONCE]
            found = self.candidates([unit.markup for unit in units], task, options)
            for unit, (best, *_) in zip(units, found, strict=True):
                translations.append(best.markup)
                warnings += [(unit.line, message) for _, message in best.warnings]
        for number, message in sorted(set(warnings)) if warn else ():
            log.warning("%s, line %d: %s", document.name, number, message)
        return document.render(translations)

    def candidates(
        self, texts: Sequence[str | Markup], task: Task, options: Options
    ) -> list[list[Candidate]]:
        done, search = int(task.done), self._search_options(options)
        segmenter, scheduler = self.segmenter(options), self._scheduler_for(search)
        lines = {i: segmenter.split(text, done + 1 + i) for i, text in enumerate(texts)}
        owners = {segment: index for index, line in lines.items() for segment in line.segments}
        missing, total = [len(line.segments) for line in lines.values()], len(owners)
        found: dict[Segment, list[Hypothesis]] = {}

        def join(index: int) -> list[Candidate]:
            if task.is_abandoned:
                raise CancelledError
            line = lines.pop(index)  # objects that pile up keep the garbage collector busy
            hypotheses = [found.pop(segment) for segment in line.segments]
            return segmenter.join(line, hypotheses, scheduler.backend.attention)

        joined = [[] if count else join(index) for index, count in enumerate(missing)]
        with closing(scheduler.search(list(owners), search)) as results:
            for finished in results:
                if task.is_abandoned:
                    raise CancelledError
                for segment, hypotheses in finished:  # while the other cores go on searching
                    found[segment], index = hypotheses, owners.pop(segment)
                    missing[index] -= 1
                    if not missing[index]:
                        joined[index] = join(index)
                task.done = done + len(texts) * (total - len(owners)) // total
        task.done = done + len(texts)
        return joined

    def score_block(
        self, sources: Sequence[str], targets: Sequence[str], task: Task
    ) -> list[Scores]:
        numbers = range(int(task.done) + 1, int(task.done) + 1 + len(sources))
        pairs = dict(
            zip(
                numbers,
                map(self.segmenter(self.options).pair, sources, targets, numbers),
                strict=True,
            )
        )
        for number in numbers:
            if max(map(len, pairs[number][0])) > (most := self.model.max_pieces):
                log.warning("Line %d has more than %d pieces, and gets no score.", number, most)
                del pairs[number]
        search = self._search_options(self.options)
        log_probs = self._scheduler_for(search).backend.score([pair for pair, _ in pairs.values()])
        results = dict.fromkeys(numbers, Scores(-math.inf, -math.inf, [], []))
        for (number, ((_, target), forced)), each in zip(pairs.items(), log_probs, strict=True):
            each[:forced] = [0.0] * forced  # as in search
            score = sum(each) / length_penalty(len(each), search.alpha)
            results[number] = Scores(
                score, sum(each), self.model.subwords.names([*target, EOS]), each
            )
        task.done += len(sources)
        return list(results.values())

    def segmenter(self, options: Options) -> Segmenter:
        if options.glossary != self.options.glossary:  # its file may change between two calls
            return segmenter_for(self.model, options)
        key = options.model_dump_json(include=set(_OF_SEGMENTER))
        return self._segmenters.get(key) or self._segmenters.setdefault(
            key, segmenter_for(self.model, options)
        )

    def can_align(self, langs: str) -> bool:
        return all(map(space_of, self.model.prompt_for(langs)[1]))

    def _for_call(self, changes: dict[str, Any]) -> Options:
        options = self.options.updated(changes) if changes else self.options
        if any(getattr(options, name) != getattr(self.options, name) for name in _AT_LOAD):
            raise UsageError("Give backend, half, cuda_graphs, int8 and fast to Translator.load.")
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


def segmenter_for(model: ModelSpec, options: Options) -> Segmenter:
    segmenter = (TreeSegmenter if isinstance(model.subwords, ParserSubwords) else Segmenter)(
        model, options
    )
    if options.align and not all(map(space_of, segmenter.direction)):
        raise UsageError(f"--align needs spaces between words, which {segmenter.direction} lacks.")
    return segmenter


def _as_ensemble(members: Sequence[tuple[ModelSpec, Path]]) -> ModelSpec:
    """The first member, with the fewest positions of any."""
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
