"""What a run takes from the model that it starts from (`init`), besides the weights."""

import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtkit.config.recipe import Recipe
from mtkit.convert.hub import locate
from mtkit.data.shortlist import learn_shortlist
from mtkit.data.vocabulary import subwords_hash
from mtkit.model import weights
from mtkit.model.operators import Operators
from mtkit.model.transformer import Transformer
from mtkit.store.model import ModelSpec, Origin, TrainedOn, read_config
from mtkit.store.prepared import Prepared
from mtkit.store.run import checkpoint_path, checkpoint_steps
from mtkit.store.shortlist import Shortlist
from mtkit.store.weights import LazyWeights, Weights, read_weights
from mtkit.text.subwords import Subwords
from mtkit.training.lora import add_adapters, frozen_and_trained
from mtkit.util.errors import MtkitError

_BY_PIECE = ("embedding.weight", "embedding.output", "bias")  # these have a row for each piece


class Start(NamedTuple):
    """The weights that a run starts from, or that LoRA has frozen."""

    folder: Path
    weights: Weights  # for the data's vocabulary
    new_pieces: int


def with_inherited(recipe: Recipe) -> Recipe:
    """The shape and the search are the starting model's, where the recipe does not set them."""
    if recipe.init is None:
        return recipe
    base = read_config(_folder(recipe.init))
    model = base.model.model_copy(update=recipe.model.model_dump(exclude_unset=True))
    search = base.search.model_copy(update=recipe.search.model_dump(exclude_unset=True))
    return recipe.model_copy(update={"model": model, "search": search})


def find_init(recipe: Recipe, data: Prepared) -> Path | None:
    """The folder of the model to fine-tune, which must fit the recipe and the data."""
    if recipe.init is None:
        return None
    folder = _folder(recipe.init)
    subwords = ModelSpec.read(folder).subwords
    if subwords != data.subwords and subwords_hash(subwords) != data.meta.derived_from:
        raise MtkitError(
            f"{folder} and {recipe.data} have different subwords. "
            f"Prepare the data with --vocab-from {folder}."
        )
    theirs, ours = read_config(folder).model.flat(), recipe.model.flat()
    differing = [key for key in ours if "dropout" not in key and ours[key] != theirs[key]]
    if differing:
        wanted = " ".join(
            f"model.{key}={'null' if theirs[key] is None else theirs[key]}" for key in differing
        )
        raise MtkitError(
            f"{folder} has another shape than the recipe. Use the recipe finetune, or add {wanted}."
        )
    return folder


def freeze(transformer: nn.Module, parts: str | None) -> None:
    """A part is any run of the names in a weight's path: `encoder`, `decoder.0`, `feed_forward`."""
    weights = dict(transformer.named_parameters())
    for part in parts.split(",") if parts else ():
        found = [weight for name, weight in weights.items() if f".{part.strip()}." in f".{name}."]
        if not found:
            raise MtkitError(
                f"train.freeze: the model has no part {part!r}. Name such parts as embedding, "
                "encoder, decoder.0, cross_attention or feed_forward, with commas between."
            )
        for weight in found:
            weight.requires_grad_(False)
    if not any(weight.requires_grad for weight in weights.values()):
        raise MtkitError("train.freeze leaves nothing to train. Freeze fewer parts.")


def origin_of(recipe: Recipe, data: Prepared, predecessor: Path | None) -> Origin:
    """`predecessor` is the starting model, or the checkpoint that a run resumes from."""
    earlier = (
        read_config(predecessor).origin
        if predecessor
        else Origin(first_stage=len(data.meta.corpora))
    )
    corpora = (TrainedOn(**share.model_dump()) for share in data.meta.corpora)
    new = (corpus for corpus in corpora if corpus not in earlier.corpora)
    changes = {
        "corpora": (*earlier.corpora, *new),
        "recipe": recipe.model_dump(mode="json", include={"seed", "train", "average", "search"}),
    }
    return earlier.model_copy(update=changes)


def read_start(folder: Path, data: Prepared) -> Start:
    """The weights only: the step, the schedule and the optimiser start anew."""
    model, stored = ModelSpec.read(folder), read_weights(folder)
    if model.config.probe:
        weights.load(model, folder)  # it refuses a model of other code
    if (old := model.subwords) == data.subwords:
        return Start(folder, stored, 0)
    pieces, offsets = _sources_of(data.subwords, old, data.meta.related)

    def read(name: str) -> np.ndarray:
        if name not in _BY_PIECE:
            return stored[name]
        rows = torch.from_numpy(stored[name])
        mixed = F.embedding_bag(pieces, rows.reshape(len(old), -1), offsets, mode="mean")
        return mixed.reshape(-1, *rows.shape[1:]).numpy()

    return Start(folder, LazyWeights(stored, read), new_pieces(old, data.subwords))


def load_start(start: Start, transformer: Transformer, rank: int | None, ops: Operators) -> None:
    if rank:
        add_adapters(transformer, rank, start.new_pieces, ops)
    frozen, trained = frozen_and_trained(transformer)
    weights.fill(frozen or trained, start.weights, start.folder)


def new_pieces(old: Subwords, new: Subwords) -> int:
    """Count the pieces that `prepare` has added. They are the last ones."""
    known = set(old.names(range(len(old))))
    return sum(name not in known for name in new.names(range(len(new))))


def mix_in(start: Start, tensors: Mapping[str, Tensor], share: float) -> None:
    """Move weights that share of the way back to the start (Wortsman et al. 2022).

    That undoes far more of what they forgot than of what they learned. New pieces stay.
    """
    for name, tensor in tensors.items():
        old = slice(len(tensor) - start.new_pieces * (name in _BY_PIECE))
        tensor[old].lerp_(torch.from_numpy(start.weights[name])[old], share)


def _sources_of(new: Subwords, old: Subwords, related: Mapping[str, str]) -> tuple[Tensor, Tensor]:
    """For each piece, the old ones whose mean it starts from: all in a row, and their offsets."""
    index = {name: piece for piece, name in enumerate(old.names(range(len(old))))}
    # The mean of many pieces is unlikely everywhere, so the model goes on writing what it did.
    bags, anywhere = [], list(range(0, len(old), len(old) // 100 + 1))
    for name in new.names(range(len(new))):
        name = related.get(name, name)
        # A new piece is spelt with old ones, and a new letter is its base letter: r for ř.
        plain = "".join(c if c in index else unicodedata.normalize("NFD", c)[0] for c in name)
        bag: list[int] = []
        while plain:
            known = next((plain[:n] for n in range(len(plain), 0, -1) if plain[:n] in index), "")
            bag, plain = [*bag, index[known]] if known else bag, plain[len(known) or 1 :]
        bags.append([index[name]] if name in index else bag or anywhere)
    return torch.tensor(list(chain(*bags))), torch.tensor([0, *accumulate(map(len, bags[:-1]))])


def shortlist_of(recipe: Recipe, data: Prepared, run: Path) -> Shortlist | None:
    """A fine-tuned model's must also cover what it learned before, or it gets none."""
    for step in reversed(checkpoint_steps(run)):  # a resumed run has it, even if `init` is gone
        with suppress(MtkitError):
            if own := ModelSpec.read(checkpoint_path(run, step)).shortlist:
                return own
    earlier = None
    if recipe.init:
        with suppress(MtkitError):
            start = ModelSpec.read(locate(recipe.init))
            is_whole = start.subwords == data.subwords and not start.config.shortlist_directions
            earlier = start.shortlist if is_whole else None
        if not earlier:
            return None
    own = data.shortlist or learn_shortlist(data.source, data.target, data.subwords)
    return earlier.joined(own) if earlier else own


def _folder(init: Path) -> Path:
    try:
        return locate(init)
    except MtkitError as error:
        raise MtkitError(f"init, the model to start from: {error}") from None
