"""Batch the segments of any number of callers for one backend."""

import os
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from weakref import WeakSet

from mtkit.backends.base import Backend, Finished, SearchOptions, Segment

_PATIENCE = 0.1  # seconds
_LEAST_LENGTH = 16  # even a short input has its logits, and may have a long output


class _Job:
    """One caller's segments."""

    def __init__(self, segments: Sequence[Segment], options: SearchOptions) -> None:
        self.waiting = sorted(segments, key=lambda segment: len(segment.source))
        self.options = options
        self.results: SimpleQueue[Finished | Exception] = SimpleQueue()
        self.has_left = False


class Scheduler:
    """Callers take turns to fill a batch, so a short request never waits for a long one's end.

    A caller's segments go longest first, so that a batch has little padding. Worker threads live
    only while there is work.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._reset()
        _schedulers.add(self)

    def _reset(self) -> None:
        self._jobs: deque[_Job] = deque()  # with segments waiting; the next in turn is first
        self._workers = 0
        self._lock = threading.Lock()

    def search(
        self, segments: Sequence[Segment], options: SearchOptions
    ) -> Generator[Finished, None, None]:
        """Yield segments with their hypotheses as they finish. Closing this drops the rest.

        While none finishes, it yields an empty list now and then, so that a caller can leave.
        """
        job, missing = _Job(segments, options), len(segments)
        try:
            with self._lock:
                self._jobs += [job] if segments else []
                for _ in range(min(self.backend.workers - self._workers, len(segments))):
                    threading.Thread(target=self._work, name="mtkit-search").start()
                    self._workers += 1
            while missing:
                try:
                    finished = job.results.get(timeout=_PATIENCE)
                except Empty:
                    finished = []
                if isinstance(finished, Exception):
                    raise finished
                missing -= len(finished)
                yield finished
        finally:
            job.has_left = True
            with self._lock, suppress(ValueError):
                self._jobs.remove(job)

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self._workers -= 1
                    return
                first = self._jobs[0]
            owners: dict[Segment, _Job] = {}
            try:
                self._serve(first.options, owners)
            except Exception as error:
                with self._lock:
                    failed = {*owners.values()} or {first}
                    self._jobs = deque(job for job in self._jobs if job not in failed)
                for job in failed:
                    job.results.put(error)

    def _serve(self, options: SearchOptions, owners: dict[Segment, _Job]) -> None:
        for finished in self.backend.stream(partial(self._take, options, owners), options):
            by_job: dict[_Job, Finished] = {}
            for segment, hypotheses in finished:
                by_job.setdefault(owners.pop(segment), []).append((segment, hypotheses))
            for job, results in by_job.items():
                job.results.put(results)
            if all(job.has_left for job in owners.values()):
                return

    def _take(
        self, options: SearchOptions, owners: dict[Segment, _Job], tokens: int
    ) -> list[Segment]:
        """At least one segment, unless it is the turn of a job with other options."""
        batch: list[Segment] = []
        with self._lock:
            if not self._jobs or self._jobs[0].options != options:
                return batch
            turns = deque(job for job in self._jobs if job.options == options)
            others = [job for job in self._jobs if job.options != options]
            share, width = -(-sum(len(job.waiting) for job in turns) // self._workers), 0
            while turns and len(batch) < share:
                width = max(width, len(turns[0].waiting[-1].source) + 1, _LEAST_LENGTH)
                if batch and width * (len(batch) + 1) > tokens:
                    break
                job = turns.popleft()
                batch.append(job.waiting.pop())
                owners[batch[-1]] = job
                turns += [job] if job.waiting else []
            self._jobs = deque([*others, *turns])
        return batch


_schedulers: WeakSet[Scheduler] = WeakSet()


def _reset_all() -> None:
    """A forked child has none of its parent's workers, and none of their callers."""
    for scheduler in _schedulers:
        scheduler._reset()


os.register_at_fork(after_in_child=_reset_all)
