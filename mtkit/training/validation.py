"""Perplexity and greedy BLEU or F1 on the validation set, with the work shared among processes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from mtkit import native
from mtkit.backends.base import Backend
from mtkit.backends.pytorch.backend import PyTorchBackend
from mtkit.config.options import Options
from mtkit.data.plan import Split
from mtkit.model import weights
from mtkit.scoring.metrics import validation_of
from mtkit.store.model import Model, Validation
from mtkit.store.prepared import Prepared
from mtkit.store.tokens import Sentences
from mtkit.training.batches import Update
from mtkit.training.distributed import Group
from mtkit.training.loss import Objective
from mtkit.translate.translator import Translator
from mtkit.util.progress import Task


def validate(
    model: Model, training: Objective, data: Prepared, split: Split, group: Group
) -> Validation:
    plain = replace(training.loss, smoothing=0, r_drop=0)
    objective = Objective(training.model, plain, training.precision).eval()
    # Search meets ever new shapes, and compiling for them would cost more than it saves.
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        perplexity = _perplexity(model, objective, data, replace(split, threads=1), group)
        outputs = _greedy_outputs(model, objective, data.valid_sources, group)
    objective.train()
    return validation_of(perplexity, outputs, data.valid_targets, model.config.target_language)


def _perplexity(
    model: Model, objective: Objective, data: Prepared, split: Split, group: Group
) -> float:
    """Per piece, EOS included, without label smoothing."""
    sides = (
        model.subwords.encode(data.valid_sources),
        model.subwords.encode_target(data.valid_targets),
    )
    source, target = (Sentences.of([x[: model.max_pieces] for x in side]) for side in sides)
    update = Update.of(source, target, split, group.device)
    loss = sum(group.gather(float(sum(map(objective, update.batches))))) / update.tokens
    return torch.tensor(loss, dtype=torch.float64).exp().item()  # math.exp raises on overflow


def _greedy_outputs(
    model: Model, objective: Objective, sources: list[str], group: Group
) -> list[str]:
    translator = Translator(model, _backends(model, objective), Options(beam=1, split=False))
    own = translator.search_block(sources[group.rank :: group.size], Task(""), warn=False)
    outputs = [""] * len(sources)
    for rank, share in enumerate(group.gather([best.text for best, *_ in own])):
        outputs[rank :: group.size] = share
    return outputs


def _backends(model: Model, objective: Objective) -> list[Callable[[], Backend]]:
    """On the weights as they are now."""
    transformer = objective.model
    plain: Callable[[], Backend] = partial(
        PyTorchBackend, model, [transformer], objective.precision
    )
    if not (kernels := native.kernels() if transformer.device.type == "cpu" else None):
        return [plain]
    from mtkit.backends.native import MismatchError, NativeBackend

    config = model.config.model_copy(update={"probe": weights.probe(model, transformer)})
    arrays = {name: tensor.numpy() for name, tensor in transformer.state_dict().items()}
    try:
        fast = NativeBackend(replace(model, config=config), arrays, kernels)
    except MismatchError:
        return [plain]
    fast.workers = torch.get_num_threads()
    return [lambda: fast, plain]
