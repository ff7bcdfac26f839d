import math

import pytest
import torch
import torch.nn.functional as F
from support import CPU, random_model, random_sentences
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.flop_counter import FlopCounterMode

from mtkit.config.positions import sinusoids
from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.model.cost import count_parameters, training_flops
from mtkit.model.packing import Batch
from mtkit.model.transformer import Transformer

SOURCE_LENGTHS, TARGET_LENGTHS = [7, 2, 5], [3, 6, 4]
VARIANTS = [{}, {"norm": "pre"}, {"positions": "learned"}, {"d_k": 3, "d_v": 7, "heads": 3}]


def batch_of(source_lengths=SOURCE_LENGTHS, target_lengths=TARGET_LENGTHS):
    return Batch.of(random_sentences(source_lengths), random_sentences(target_lengths, seed=1), CPU)


def forward(model, batch):
    return model(batch.source, batch.target)


def torch_weights(layer):
    """Our layer's parameters, under torch.nn's names."""
    residuals = [module for _, module in layer.named_children()]
    own, feed_forward = residuals[0].sublayer, residuals[-1].sublayer
    weights = {}
    for kind in ("weight", "bias"):
        modules = {
            "self_attn.in_proj_": [own.w_qkv],
            "self_attn.out_proj.": [own.w_o],
            "linear1.": [feed_forward.w_1],
            "linear2.": [feed_forward.w_2],
            **{f"norm{i}.": [residual.norm] for i, residual in enumerate(residuals, 1)},
        }
        if len(residuals) == 3:
            cross = residuals[1].sublayer
            modules["multihead_attn.in_proj_"] = [cross.w_q, cross.w_kv]
            modules["multihead_attn.out_proj."] = [cross.w_o]
        for name, parts in modules.items():
            weights[name + kind] = torch.cat([getattr(part, kind) for part in parts])
    return weights


def torch_forward(model, batch):
    """The same model from torch.nn.Transformer's layers, on padded tensors."""
    shape = model.shape
    sizes = (shape.d_model, shape.heads, shape.d_ff, 0.0)
    options = {"batch_first": True, "norm_first": shape.norm == "pre"}

    def embed(tokens, lengths):
        padded = pad_sequence(tokens.split(lengths), batch_first=True)
        x = model.embedding.weight[padded] * math.sqrt(shape.d_model)
        return x + model.embedding.positions[: padded.shape[1]], padded == 0

    def call(kind, layer, *args, **masks):
        module = kind(*sizes, **options)
        return torch.func.functional_call(module, torch_weights(layer), args, masks, strict=True)

    x, source_padding = embed(batch.source.tokens, SOURCE_LENGTHS)
    for layer in model.encoder:
        x = call(nn.TransformerEncoderLayer, layer, x, src_key_padding_mask=source_padding)
    y, target_padding = embed(batch.target.tokens, TARGET_LENGTHS)
    future = torch.ones(y.shape[1], y.shape[1], dtype=torch.bool).triu(1)
    masks = {"tgt_mask": future, "memory_key_padding_mask": source_padding}
    for layer in model.decoder:
        y = call(nn.TransformerDecoderLayer, layer, y, model.encoder_norm(x), **masks)
    return model.decoder_norm(y)[~target_padding] @ model.embedding.weight.T


@pytest.mark.parametrize("keys", VARIANTS[:3])
def test_outputs_and_gradients_equal_torch_nn(keys):
    model, batch = random_model(**keys).double(), batch_of()
    results = []
    for logits in (forward(model, batch), torch_forward(model, batch)):
        loss = F.cross_entropy(logits, batch.labels)
        results.append((logits, torch.autograd.grad(loss, list(model.parameters()))))
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-10)
    with torch.no_grad():
        torch.testing.assert_close(forward(model, batch), results[1][0], rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(("name", "count"), [("base", 63_082_496), ("big", 214_245_376)])
def test_parameter_counts_of_the_paper(name, count):
    with torch.device("meta"):
        assert count_parameters(Transformer(load_recipe(find_recipe(name)).model, 37_000)) == count


@pytest.mark.parametrize("d_model", [6, 7])
def test_sinusoids_follow_the_formula(d_model):
    expected = [
        [(math.sin, math.cos)[i % 2](pos / 10000 ** (i // 2 * 2 / d_model)) for i in range(d_model)]
        for pos in range(300)
    ]
    torch.testing.assert_close(torch.tensor(sinusoids(300, d_model)), torch.tensor(expected))


@pytest.mark.parametrize("keys", VARIANTS)
def test_flop_count_equals_torchs(keys):
    model, source, target = random_model(**keys), random_sentences([7, 7]), random_sentences([4, 4])
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        with FlopCounterMode(display=False) as counter:
            forward(model, Batch.of(source, target, CPU)).sum().backward()
        counted = training_flops(model.shape, 20, source.lengths, target.lengths)
    assert counted == counter.get_total_flops()
