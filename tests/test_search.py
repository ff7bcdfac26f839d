from itertools import product

import pytest
import torch
from support import CPU, random_model

from mtkit.data.tokens import Sentences
from mtkit.decoding.beam import beam_search
from mtkit.decoding.incremental import IncrementalDecoder
from mtkit.model.batch import Batch
from mtkit.text.subwords import BOS, EOS, PAD, UNK

SOURCES = [[4, 5, 6, 4], [6], [5, 5]]


def search(model, sources, limits, beam, alpha=0.6, blank=()):
    with torch.no_grad():
        decoder = IncrementalDecoder(model, Sentences.of(sources), blank)
        return beam_search(decoder, limits, beam, alpha, CPU)


def log_probabilities(model, source, outputs):
    """Without a cache or a beam: (length + 1, vocabulary) for each output."""
    batch = Batch.of(Sentences.of([source] * len(outputs)), Sentences.of(outputs), CPU)
    with torch.no_grad():
        memories = model.encode(batch.source_tokens, batch.source)
        log_p = model.logits(model.decode(batch.inputs, batch.target, memories)).log_softmax(-1)
    return log_p.split([len(output) + 1 for output in outputs])


@pytest.mark.parametrize("alpha", [0.0, 0.6, 3.0])
@pytest.mark.parametrize("seed", range(5))
def test_a_wide_beam_equals_exhaustive_search(seed, alpha):
    torch.manual_seed(seed)
    model, limits = random_model(vocab_size=7), [4, 2, 5]
    found = search(model, SOURCES, limits, beam=4 * 3**4, alpha=alpha)
    for source, limit, hypothesis in zip(SOURCES, limits, found, strict=True):
        outputs = [list(o) for n in range(1, limit + 1) for o in product([4, 5, 6], repeat=n)]
        scores = [
            log_p[range(len(log_p)), [*output, EOS]].sum().item() / ((5 + len(log_p)) / 6) ** alpha
            for output, log_p in zip(
                outputs, log_probabilities(model, source, outputs), strict=True
            )
        ]
        assert hypothesis.score == pytest.approx(max(scores), abs=1e-4)
        assert hypothesis.pieces == outputs[scores.index(max(scores))]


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

    def step(self, tokens):
        self.steps += 1
        p = torch.zeros(len(tokens), 6)
        if self.steps == 2:
            p[:, EOS], p[:, 4] = 0.6, 0.4
        else:
            p[:, EOS if self.steps == 20 else 4] = 1
        return p.log()

    def select(self, hypotheses, sentences):
        pass


def test_search_goes_on_exactly_while_a_hypothesis_can_win():
    penalised, plain = Scripted(), Scripted()
    assert beam_search(penalised, [30], 2, 1.0, CPU)[0].pieces == [4] * 19
    assert beam_search(plain, [30], 2, 0.0, CPU)[0].pieces == [4]
    assert (penalised.steps, plain.steps) == (20, 2)


@pytest.mark.parametrize("beam", [1, 3])
def test_no_output_is_blank(beam):
    model = random_model()
    liking = torch.zeros(20).index_put([torch.tensor([EOS, 4, UNK])], torch.tensor(30.0))
    model.logits = lambda decoded: liking.expand(len(decoded), -1)
    for hypothesis in search(model, SOURCES, [2, 2, 5], beam, blank=[4]):
        assert max(hypothesis.pieces) > 4
        assert UNK not in hypothesis.pieces
