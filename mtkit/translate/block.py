"""Take a block of lines through a pipeline and a scheduler."""

import math
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing

from mtkit.backends.base import Hypothesis, SearchOptions, Segment
from mtkit.memory.index import Memory
from mtkit.translate.doubts import Doubt
from mtkit.translate.pipeline import Candidate, Pipeline
from mtkit.translate.scheduler import Scheduler
from mtkit.translate.steps.request import Source
from mtkit.util.progress import Task

_SIDE_BY_SIDE = 16  # lines whose further searches share batches
_NOT_FINITE = "it is left blank, since its scores are not finite. On a GPU, try --no-half."
_FAILED = Candidate("", -math.inf, [], warnings=(Doubt("failed", _NOT_FINITE),))


class _PostponedError(Exception):
    """A line needs another search, while the block's first one still runs."""


class Block:
    """Each line is finished as soon as its sentences are, while the other cores go on searching.

    The few lines that need more searches wait for the end. Then each has a thread, so that the
    scheduler can batch what they ask for.
    """

    def __init__(
        self, pipeline: Pipeline, scheduler: Scheduler, options: SearchOptions, task: Task
    ) -> None:
        self._pipeline, self._scheduler, self._options = pipeline, scheduler, options
        self._task, self._is_in_first_search = task, True

    def translate(self, sources: Sequence[Source], memory: Memory) -> list[list[Candidate]]:
        """The lines follow those that the task has counted."""
        before, backend = int(self._task.done), self._scheduler.backend
        waiting = {
            index: self._pipeline.start(
                source, before + 1 + index, memory, backend, self._search_again
            )
            for index, source in enumerate(sources)
        }
        owners = {segment: index for index, line in waiting.items() for segment in line.segments}
        missing = [len(line.segments) for line in waiting.values()]
        hypotheses: dict[Segment, list[Hypothesis]] = {}
        results: list[list[Candidate]] = [[]] * len(sources)

        def finish(index: int) -> None:
            self._check_wanted()
            line = waiting[index]
            lists = [hypotheses[segment] for segment in line.segments]
            try:
                results[index] = (
                    line.finish(lists) if all(lists) else [_FAILED] * self._pipeline.nbest
                )
            except _PostponedError:
                return
            del waiting[index]  # objects that pile up keep the garbage collector busy
            for segment in line.segments:
                del hypotheses[segment]

        for index, count in enumerate(missing):
            if not count:
                finish(index)
        with closing(self._search(list(owners), self._options)) as finished:
            for done, (segment, best) in enumerate(finished, 1):
                hypotheses[segment], index = best, owners[segment]
                missing[index] -= 1
                if not missing[index]:
                    finish(index)
                self._task.done = before + len(sources) * done // len(owners)
        self._is_in_first_search = False
        if waiting:
            with ThreadPoolExecutor(_SIDE_BY_SIDE, "mtkit-repair") as threads:
                list(threads.map(finish, list(waiting)))
        self._task.done = before + len(sources)
        return results

    def _search_again(self, segments: Sequence[Segment], count: int) -> list[list[Hypothesis]]:
        if self._is_in_first_search:
            raise _PostponedError
        first = self._options
        beam = max(count, 1 if first.sample else first.beam)
        options = SearchOptions(beam, first.alpha, count, no_repeat=first.no_repeat)
        hypotheses = dict(self._search(segments, options))
        return [hypotheses[segment] for segment in segments]

    def _search(
        self, segments: Sequence[Segment], options: SearchOptions
    ) -> Generator[tuple[Segment, list[Hypothesis]], None, None]:
        with closing(self._scheduler.search(segments, options)) as batches:
            for finished in batches:
                self._check_wanted()
                yield from finished

    def _check_wanted(self) -> None:
        if self._task.is_abandoned:
            raise CancelledError
