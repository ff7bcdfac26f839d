from itertools import product

import numpy as np
import pytest
import torch
from support import CPU, random_model
from torch.utils._python_dispatch import TorchDispatchMode

from mtkit.backends.base import SearchOptions
from mtkit.backends.pytorch import search as beams
from mtkit.backends.pytorch.decoders import CachedDecoder, Ensemble
from mtkit.backends.pytorch.search import EndAtLimit, NoRepeats, OnlyText, beam_search
from mtkit.backends.pytorch.strategies import Sampling, TopK, top_k
from mtkit.model.packing import Batch
from mtkit.store.tokens import Sentences
from mtkit.text.subwords import BOS, EOS, PAD, UNK

SOURCES = [[4, 5, 6, 4], [6], [5, 5]]


def goal_of(limits, alpha, nbest=1):
    return limits, SearchOptions(alpha=alpha, nbest=nbest)


def search_all(models, sources, goal, strategy, blank=(), rules=()):
    with torch.no_grad():
        sentences = Sentences.of(sources)
        members = [CachedDecoder(model, sentences, None) for model in models]
        rules = [OnlyText(blank, CPU), EndAtLimit(goal[0], CPU), *rules]
        return beam_search(Ensemble(members), strategy, rules, *goal, CPU)


def search(model, sources, limits, beam, alpha=0.6, **options):
    found = search_all([model], sources, goal_of(limits, alpha), TopK(beam), **options)
    return [best for (best,) in found]


def log_probabilities(model, source, outputs):
    """Without a cache or a beam: (length + 1, vocabulary) for each output."""
    batch = Batch.of(Sentences.of([source] * len(outputs)), Sentences.of(outputs), CPU)
    with torch.no_grad():
        log_p = model(batch.source, batch.target).log_softmax(-1)
    return log_p.split([len(output) + 1 for output in outputs])


def every_output(models, source, limit, alpha):
    """(score, pieces), best first, for the mean of the models' probabilities."""
    outputs = [list(o) for n in range(1, limit + 1) for o in product([4, 5, 6], repeat=n)]
    scores = []
    for output, *each in zip(
        outputs, *(log_probabilities(m, source, outputs) for m in models), strict=True
    ):
        p = torch.stack(each).exp().mean(dim=0)[range(len(output) + 1), [*output, EOS]]
        scores.append(p.log().sum().item() / ((5 + len(p)) / 6) ** alpha)
    return sorted(zip(scores, outputs, strict=True), reverse=True)


@pytest.mark.parametrize("alpha", [0.0, 0.6, 3.0])
@pytest.mark.parametrize(("seed", "members", "nbest"), [(0, 1, 1), (1, 1, 1), (2, 1, 5), (3, 2, 3)])
def test_a_wide_beam_equals_exhaustive_search(seed, members, nbest, alpha):
    torch.manual_seed(seed)
    models, limits = [random_model(vocab_size=7) for _ in range(members)], [4, 2, 5]
    found = search_all(models, SOURCES, goal_of(limits, alpha, nbest), TopK(4 * 3**4))
    for source, limit, hypotheses in zip(SOURCES, limits, found, strict=True):
        scores, outputs = zip(*every_output(models, source, limit, alpha)[:nbest], strict=True)
        assert [each.score for each in hypotheses] == pytest.approx(scores, abs=1e-4)
        assert tuple(each.pieces for each in hypotheses) == outputs


@pytest.mark.parametrize("seed", range(5))
def test_beam_one_is_greedy(seed):
    torch.manual_seed(seed)
    model = random_model(vocab_size=7)
    for source, hypothesis in zip(SOURCES, search(model, SOURCES, [9] * 3, beam=1), strict=True):
        output = []
        while len(output) < 9:
            log_p = log_probabilities(model, source, [output])[0][-1]
            log_p[[PAD, UNK, BOS] + [EOS] * (not output)] = -torch.inf
            if log_p.argmax() == EOS:
                break
            output.append(int(log_p.argmax()))
        assert hypothesis.pieces == output


@pytest.mark.parametrize("beam", [1, 4])
def test_a_sentence_does_not_depend_on_its_batch(beam):
    model, limits = random_model(), [8, 3, 12]
    together = search(model, SOURCES, limits, beam, alpha=2)
    for source, limit, hypothesis in zip(SOURCES, limits, together, strict=True):
        (alone,) = search(model, [source], [limit], beam, alpha=2)
        assert alone.pieces == hypothesis.pieces
        assert alone.score == pytest.approx(hypothesis.score, abs=1e-4)
        assert 1 <= len(alone.pieces) <= limit


class Scripted:
    """Ending after one piece is likeliest, but the other path is certain from then on."""

    def __init__(self):
        self.steps = 0

    def step(self, beam):
        self.steps += 1
        p = torch.zeros(len(beam.rows), 6)
        if self.steps == 2:
            p[:, EOS], p[:, 4] = 0.6, 0.4
        else:
            p[:, EOS if self.steps == 20 else 4] = 1
        return p.log()

    def select(self, kept):
        pass


@pytest.mark.parametrize(
    ("alpha", "margin", "length", "steps"), [(1.0, None, 19, 20), (0.0, None, 1, 2), (1.0, 2, 1, 2)]
)
def test_search_goes_on_exactly_while_a_hypothesis_can_win(alpha, margin, length, steps):
    scripted = Scripted()
    ((best,),) = beam_search(scripted, TopK(2), [], [30], SearchOptions(2, alpha, 1, margin), CPU)
    assert (best.pieces, scripted.steps) == ([4] * length, steps)


@pytest.mark.parametrize("beam", [1, 3])
def test_no_output_is_blank(beam):
    model = random_model()
    liking = torch.zeros(20).index_put([torch.tensor([EOS, 4, UNK])], torch.tensor(30.0))
    model.logits = lambda decoded: liking.repeat(len(decoded), 1)
    for hypothesis in search(model, SOURCES, [2, 2, 5], beam, blank=[4]):
        assert max(hypothesis.pieces) > 4
        assert UNK not in hypothesis.pieces


class HostReads(TorchDispatchMode):
    """Counts the operators that would make the host wait for a GPU."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        by_mask = "index" in str(func) and "torch.bool" in str(
            [getattr(i, "dtype", 0) for i in args[1]] if isinstance(args[1], list) else ""
        )
        self.count += by_mask or any(
            name in str(func) for name in ("nonzero", "local_scalar", "masked_select")
        )
        return func(*args, **kwargs or {})


def test_a_gpus_rare_looks_give_the_same_results_and_no_wait_between(monkeypatch):
    model, limits, rules = random_model(), [24, 3, 12], [NoRepeats(3)]
    expected = search(model, SOURCES, limits, 3, alpha=3, rules=rules)
    monkeypatch.setitem(beams.STEPS_BETWEEN_SYNCS, "cpu", 8)
    with HostReads() as reads:
        found = search(model, SOURCES, limits, 3, alpha=3, rules=rules)
    assert [each.pieces for each in found] == [each.pieces for each in expected]
    assert 0 < reads.count <= 2 * 3  # two for each look


@pytest.mark.parametrize("size", [1, 2, 3])
def test_no_run_of_pieces_repeats(size):
    def repeats(pieces):
        runs = [tuple(pieces[i : i + size]) for i in range(len(pieces) - size + 1)]
        return len(runs) - len(set(runs))

    model = random_model()
    free, guarded = (
        search(model, SOURCES, [15] * 3, 2, alpha=5, rules=rules)
        for rules in ([], [NoRepeats(size)])
    )
    assert any(repeats(each.pieces) for each in free)
    assert not any(repeats(each.pieces) for each in guarded)


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 0.5}, {"top_k": 2}, {"top_p": 0.7}, {"top_k": 3, "top_p": 0.5}]
)
def test_samples_follow_the_models_distribution(options):
    model, count = random_model(vocab_size=9), 1000
    draws = torch.rand(1, count, 2, dtype=torch.float64)
    (found,) = search_all([model], SOURCES[:1], goal_of([1], 0, count), Sampling(draws, **options))
    (log_p,) = log_probabilities(model, SOURCES[0], [[]])
    p, order = (log_p[0, 4:] / options.get("temperature", 1)).softmax(0).sort(descending=True)
    p = p[: options.get("top_k")] / p[: options.get("top_k")].sum()
    p = p[: int((p.cumsum(0) < options.get("top_p", 2)).sum()) + 1]
    shares = np.bincount([each.pieces[0] - 4 for each in found], minlength=5)[order] / count
    assert shares[: len(p)] == pytest.approx((p / p.sum()).numpy(), abs=0.05)
    assert not shares[len(p) :].any()
    scores = {pieces[0]: score for score, pieces in every_output([model], SOURCES[0], 1, 0)}
    assert all(
        x.score == pytest.approx(scores[x.pieces[0]], abs=1e-4) for x in found if x.pieces[0] < 7
    )


@pytest.mark.parametrize(("size", "k"), [(5, 9), (300, 1), (1024, 4), (2077, 5)])
def test_the_fast_top_k_equals_torchs(size, k):
    x = torch.randn(50, size)
    x[0, -3:] += 9  # past the last whole block
    x[1, 64:70] += 9  # all in one block
    torch.testing.assert_close(top_k(x, k), tuple(x.topk(min(k, size))))
