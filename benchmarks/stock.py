"""Training speed of torch.nn.Transformer as a tutorial would write it, on mtkit's updates.

python stock.py RECIPE KEY=VALUE...
"""

import sys
import time

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtkit.config.positions import sinusoids
from mtkit.config.recipe import find_recipe, load_recipe
from mtkit.model.hardware import autocast, default_device
from mtkit.model.packing import Batch, Packed
from mtkit.training.batches.loader import Loader
from mtkit.training.batches.plan import Split
from mtkit.training.distributed import Group
from mtkit.training.trainer import choose_precision, open_data

WARM_UP, TIMED = 3, 10  # updates


def main() -> None:
    recipe, device = load_recipe(find_recipe(sys.argv[1]), sys.argv[2:]), default_device()
    shape, data = recipe.model, open_data(recipe)
    sizes = shape.d_model, shape.heads, shape.encoder_layers, shape.decoder_layers, shape.d_ff
    model = nn.Transformer(*sizes, shape.dropout, batch_first=True).to(device)
    embedding = nn.Embedding(data.meta.vocab_size, shape.d_model, device=device)
    positions = torch.tensor(sinusoids(shape.max_positions, shape.d_model), device=device)
    optimizer = torch.optim.Adam([*model.parameters(), embedding.weight], 1e-5, fused=True)

    def padded(x: Packed) -> Tensor:
        embedded: Tensor = embedding(x.tokens[x.pad_index])
        return shape.embedding_scale * embedded + positions[: x.pad_index.shape[1]]

    def loss_of(batch: Batch) -> Tensor:
        source, target, hidden = (
            padded(batch.source),
            padded(batch.target),
            ~batch.source.mask[:, 0, 0],
        )
        causal = nn.Transformer.generate_square_subsequent_mask(target.shape[1], device)
        masks = {"src_key_padding_mask": hidden, "memory_key_padding_mask": hidden}
        decoded = model(source, target, tgt_mask=causal, tgt_is_causal=True, **masks)
        labels = batch.labels[batch.target.pad_index].where(batch.target.mask[:, 0, 0], -100)
        logits = F.linear(decoded, embedding.weight).flatten(0, 1)
        return F.cross_entropy(logits, labels.flatten(), label_smoothing=0.1, reduction="sum")

    loader = Loader(recipe, data, Split(8192), device)
    precision = choose_precision(recipe, data.meta.vocab_size, Group(device))
    for step, update in zip(range(WARM_UP + TIMED), loader.updates(1), strict=False):
        if step == WARM_UP:
            embedding.weight[0, 0].item()  # waits for the device
            began, tokens = time.monotonic(), 0
        for batch in update.batches:
            with autocast(device, precision):
                loss = loss_of(batch)
            (loss / update.tokens).backward()
        optimizer.step()
        optimizer.zero_grad()
        if step >= WARM_UP:
            tokens += update.tokens
    embedding.weight[0, 0].item()
    print(f"{tokens / (time.monotonic() - began):,.0f} tokens/s")


if __name__ == "__main__":
    main()
