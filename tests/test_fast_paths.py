"""Each fast path of translation, and each kernel in C, against the plain one."""

import copy
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import CPU, random_model, random_sentences

from mtkit.data.prepared import Prepared
from mtkit.data.shortlist import learn_shortlist
from mtkit.decoding import network
from mtkit.decoding.beam import Goal, beam_search
from mtkit.decoding.incremental import IncrementalDecoder
from mtkit.decoding.native import NativeDecoder
from mtkit.decoding.network import Int8Linear, Network, PackedLinear
from mtkit.decoding.rules import EndAtLimit, OnlyText
from mtkit.decoding.strategies import Likeliest
from mtkit.model import short_attention
from mtkit.model.batch import Batch
from mtkit.model.kernels import compile_kernels
from mtkit.text.subwords import EOS, PAD
from mtkit.training.loss import cross_entropy

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


class Twins:
    """Steps two predictors, and checks that they agree."""

    def __init__(self, *members):
        self.members, self.steps = members, 0

    def step(self, beam):
        found = [member.step(beam) for member in self.members]
        torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)
        self.steps += 1
        return found[0]

    def select(self, kept):
        for member in self.members:
            member.select(kept)


class Masked(IncrementalDecoder):
    """A shortlist at its plainest."""

    def step(self, beam):
        allowed = torch.zeros(len(SHORTLISTS), 37).scatter_(1, SHORTLISTS, 1)
        allowed[:, PAD] = 0
        return (super().step(beam) + allowed[beam.owners].log()).log_softmax(dim=1)


SHORTLISTS = torch.tensor(
    [[EOS, *range(5, 25)], [EOS, 4, 36, *[PAD] * 18], [EOS, *range(17, 37)], [EOS, 9, *[PAD] * 19]]
)


def search_with(*decoders):
    limits, twins = [20, 3, 9, 12], Twins(*decoders)
    rules = [OnlyText([], CPU), EndAtLimit(limits, CPU)]
    beam_search(twins, Likeliest(3), rules, Goal(limits, 3.0), CPU)
    assert twins.steps > 17  # past the cache's first capacity


@needs_compiler
@pytest.mark.parametrize("shortlists", [None, SHORTLISTS])
@pytest.mark.parametrize(
    "shape",
    [{"d_model": 32, "heads": 2}, {"d_model": 21, "d_k": 3, "d_v": 11, "output_bias": True}],
)
@pytest.mark.parametrize("lengths", [[9, 2, 19, 5], [1, 1, 1, 1]])
@torch.inference_mode()
def test_the_c_kernels_and_packed_weights_give_the_plain_probabilities(
    shape, shortlists, lengths, monkeypatch
):
    monkeypatch.setattr(network, "LEAST_WEIGHTS", 0)
    monkeypatch.setattr(network, "LEAST_PACKED_INPUTS", 0)
    model, sources = random_model(37, **shape), random_sentences(lengths)
    packed = Network.packed(copy.deepcopy(model), int8=False)
    search_with(
        IncrementalDecoder(Network.plain(model), sources, shortlists),
        NativeDecoder(packed, sources, shortlists),
    )


@torch.inference_mode()
def test_a_shortlist_equals_masking_the_full_output():
    plain, sources = (
        Network.plain(random_model(37, output_bias=True)),
        random_sentences([9, 2, 4, 5]),
    )
    search_with(Masked(plain, sources, None), IncrementalDecoder(plain, sources, SHORTLISTS))


@pytest.mark.parametrize(("kernel", "tolerance"), [(PackedLinear, 1e-6), (Int8Linear, 0.02)])
@torch.inference_mode()
def test_a_matrix_kernel_equals_the_plain_product_row_by_row(kernel, tolerance):
    if not network.works(kernel):
        pytest.skip("this torch lacks the kernel for this processor")
    linear = torch.nn.Linear(70, 33)
    x = torch.randn(9, 70) * torch.logspace(-2, 3, 9)[:, None]
    x[1] = x[1].abs().max() * linear.weight[0].sign()  # would overflow sums of 16 bits
    fast, plain = kernel(linear.weight, linear.bias), linear(x)
    assert ((fast(x) - plain).norm(dim=1) < tolerance * plain.norm(dim=1)).all()
    torch.testing.assert_close(fast(x[:1]), fast(x)[:1])


@needs_compiler
@pytest.mark.parametrize("shape", [{"d_model": 32, "heads": 2}, {"d_k": 32, "d_v": 16}])
def test_attention_in_c_gives_torchs_output_and_gradients(shape, monkeypatch):
    model, results = random_model(**shape), []
    batch = Batch.of(random_sentences([1, 16, 17, 40, 3]), random_sentences([35, 1, 16, 4, 7]), CPU)
    direction = torch.randn(63, model.shape.d_model)
    for is_fast in (True, False):
        with torch.profiler.profile() as profile:
            decoded = batch.through(model)
        assert any("scaled_dot" in event.name for event in profile.events()) != is_fast
        results.append((decoded, torch.autograd.grad(decoded, list(model.parameters()), direction)))
        monkeypatch.setattr(short_attention, "suits", lambda *_: False)
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@needs_compiler
@pytest.mark.parametrize(
    ("vocab_size", "scale", "smoothing"), [(5, 1, 0.1), (64, 1, 0), (203, 30, 0.1)]
)
def test_the_loss_in_c_equals_cross_entropy(vocab_size, scale, smoothing):
    decoded = (scale * torch.randn(70, 8)).requires_grad_()
    weight, targets = (
        torch.randn(vocab_size, 8, requires_grad=True),
        torch.randint(vocab_size, (70,)),
    )
    losses = (
        cross_entropy(decoded, weight, targets, smoothing, compile_kernels(1, 8, 8, 8)),
        F.cross_entropy(decoded @ weight.T, targets, label_smoothing=smoothing, reduction="sum"),
    )
    results = [(loss, torch.autograd.grad(loss, (decoded, weight))) for loss in losses]
    torch.testing.assert_close(*results, atol=1e-4 * scale, rtol=1e-4)


@pytest.mark.parametrize("compiler", ["false", "no-such-compiler"])
def test_without_a_compiler_there_are_no_kernels(compiler, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    assert compile_kernels.__wrapped__(1, 8, 8, 8) is None


def test_the_shortlist_has_each_words_translation_and_whatever_must_be_copied(trained):
    data = Prepared.open(trained.parent / "data")
    subwords = data.subwords
    shortlist = learn_shortlist(data.source, data.target, subwords)
    lists = shortlist.for_sentences(subwords.encode(data.valid_sources))
    needed = zip(subwords.encode(data.valid_targets), lists, strict=True)
    assert np.concatenate([np.isin(target, own) for target, own in needed]).mean() > 0.99
    assert (lists != PAD).sum(axis=1).mean() < len(subwords) / 2

    (unseen,) = subwords.encode(["Zoë Ångström 猫 1,234.5"])
    (own,) = shortlist.for_sentences([unseen])
    assert np.isin(subwords.encode(["Zoë Ångström 猫 1.234,5"])[0], own).all()
