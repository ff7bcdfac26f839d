"""The Translator and the Scheduler, through backends that have no model."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from copying import CopyingBackend
from support import ROOT, environment, finish, start, wait_until

from mtkit.backends.base import SearchOptions, Segment
from mtkit.translate.scheduler import Scheduler

WITHOUT_TORCH = """
import sys
from pathlib import Path
from copying import copying_translator
from mtkit import MtkitError

translator = copying_translator(Path(sys.argv[1]))
print(translator.translate(["The dog sees a cat. It runs.", "", "Grüße"]))
try:
    translator.translate(["A dog."], sample=True)
except MtkitError as error:
    print(error)
print("torch" in sys.modules)
"""


def test_a_backend_of_ones_own_needs_no_torch():
    model, env = ROOT / "tests/released/0.1.0/adam/model", environment(PYTHONPATH=f"{ROOT}/tests")
    result = finish(start(WITHOUT_TORCH, model, command=[sys.executable, "-c"], env=env))
    assert result.out.splitlines() == [
        "['The dog sees a cat. It runs.', '', 'Grüße']",
        "This backend does not support sampling. Leave out --backend.",
        "False",
    ]


class Gated(CopyingBackend):
    """It searches one batch of four each time that its gate opens."""

    def __init__(self):
        self.gate, self.entered, self.batches = threading.Semaphore(0), threading.Semaphore(0), []

    def batch_tokens(self, options):
        return 4 * 16

    def search(self, batch, options):
        self.batches.append([(segment.source[0], options.beam) for segment in batch])
        self.entered.release()
        assert self.gate.acquire(timeout=20)
        if any(segment.source == [666] for segment in batch):
            raise ValueError("bad segment")
        return super().search(batch, options)


def run(scheduler, piece, count, beam=1):
    segments = [Segment([piece], 9) for _ in range(count)]
    found = dict(
        x for finished in scheduler.search(segments, SearchOptions(beam)) for x in finished
    )
    return [found[segment][0].pieces for segment in segments]


def wait_for_jobs(scheduler, count):
    wait_until(lambda: len(scheduler._jobs) == count)


def test_callers_share_batches_and_a_short_one_does_not_wait_for_a_long_one():
    scheduler = Scheduler(backend := Gated())
    with ThreadPoolExecutor(3) as pool:
        long = pool.submit(run, scheduler, 5, 40)
        backend.entered.acquire()
        short, other = pool.submit(run, scheduler, 6, 1), pool.submit(run, scheduler, 7, 1, 2)
        wait_for_jobs(scheduler, 3)
        backend.gate.release(3)
        assert (short.result(20), other.result(20), long.done()) == ([[6]], [[7]], False)
        backend.gate.release(99)
        assert long.result() == [[5]] * 40
    assert sorted(backend.batches[1]) == [(5, 1)] * 3 + [(6, 1)]
    assert backend.batches[2] == [(7, 2)]  # other options never share a batch


def test_a_caller_who_leaves_costs_no_more():
    scheduler = Scheduler(backend := Gated())
    backend.gate.release()
    with closing(
        scheduler.search([Segment([5], 9) for _ in range(40)], SearchOptions())
    ) as results:
        next(results)
    backend.gate.release(99)
    assert run(scheduler, 6, 1) == [[6]]
    assert len(backend.batches) <= 3


def test_an_error_reaches_its_caller_and_the_scheduler_goes_on():
    scheduler = Scheduler(backend := Gated())
    backend.gate.release(99)
    with pytest.raises(ValueError, match="bad segment"):
        run(scheduler, 666, 9)
    assert run(scheduler, 5, 9) == [[5]] * 9


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_search_can_search():
    scheduler = Scheduler(backend := Gated())

    def search_in_child():
        scheduler.backend = CopyingBackend()
        assert run(scheduler, 6, 3) == [[6]] * 3

    child = multiprocessing.get_context("fork").Process(target=search_in_child, daemon=True)
    with ThreadPoolExecutor(1) as pool:
        parent = pool.submit(run, scheduler, 5, 40)
        backend.entered.acquire()
        with scheduler._lock:
            child.start()
        child.join(20)
        backend.gate.release(99)
        assert (child.exitcode, parent.result(20)) == (0, [[5]] * 40)
