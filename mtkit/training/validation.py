"""Perplexity and greedy BLEU or F1 on the validation set, with the work shared among processes."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from mtkit.backends.base import Pair
from mtkit.backends.choice import backends_in_memory
from mtkit.config.options import Options
from mtkit.model import weights
from mtkit.model.hardware import default_device
from mtkit.scoring.metrics import validation_metric
from mtkit.store.model import ModelSpec, Validation
from mtkit.store.prepared import Prepared
from mtkit.store.tokens import Sentences
from mtkit.text.languages import split_pair
from mtkit.training.batches.loader import Update
from mtkit.training.batches.plan import Split
from mtkit.training.distributed import Group
from mtkit.training.loss import Loss, Objective
from mtkit.training.memory import CPU_TOKENS
from mtkit.translate.translator import Translator
from mtkit.util.progress import Task

_GREEDY = Options(beam=1, split=False, protect=False)


def validate(
    model: ModelSpec, training: Objective, data: Prepared, split: Split, group: Group
) -> Validation:
    """With several directions, the perplexity is of all pieces, and the score is the mean."""
    plain = replace(training.loss, smoothing=0, r_drop=0)
    objective = Objective(training.model, plain, training.autocast).eval()
    pairs, outputs = [], {}
    # Search meets ever new shapes, and compiling for them would cost more than it saves.
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        backends = backends_in_memory(
            model, objective.model, objective.precision, torch.get_num_threads()
        )
        translator = Translator(model, backends, _GREEDY)
        for langs, (sources, targets) in data.valid.items():
            options = _GREEDY.updated({"langs": langs if model.config.prompt else None})
            pair = translator.pipeline(options).pair
            pairs += [
                pair(source, target, 0)[0] for source, target in zip(sources, targets, strict=True)
            ]
            outputs[langs] = _translate(translator, sources, options, group)
        perplexity = _perplexity(
            pairs, model.max_pieces, objective, replace(split, threads=1), group
        )
    objective.train()
    metrics = {x: validation_metric(split_pair(x)[1], data.valid[x][1]) for x in outputs}
    scores = {x: metrics[x].corpus_score(outputs[x], [data.valid[x][1]]) for x in outputs}
    metric: Any = next(iter(metrics.values()))
    return Validation(
        perplexity=perplexity,
        score=fmean(scores.values()),
        metric=metric.name,
        signature=metric.signature(),
        directions=scores if len(scores) > 1 else {},
    )


def validate_stored(folder: Path, data: Prepared) -> Validation:
    """Validate a model with its own vocabulary, which need not be the data's."""
    model, device = ModelSpec.read(folder), default_device()
    objective = Objective(weights.load(model, folder).to(device), Loss(), "fp32")
    return validate(model, objective, data, Split(CPU_TOKENS), Group(device))


def _perplexity(
    pairs: list[Pair], most: int, objective: Objective, split: Split, group: Group
) -> float:
    """Per piece, EOS included, without label smoothing."""
    source, target = (Sentences.of([x[:most] for x in side]) for side in zip(*pairs, strict=True))
    update = Update.of(source, target, split, group.device)
    loss = sum(group.gather(float(sum(map(objective, update.batches))))) / update.tokens
    return torch.tensor(loss, dtype=torch.float64).exp().item()  # math.exp raises on overflow


def _translate(
    translator: Translator, sources: list[str], options: Options, group: Group
) -> list[str]:
    own = translator.search_block(sources[group.rank :: group.size], Task(""), options, warn=False)
    outputs = [""] * len(sources)
    for rank, share in enumerate(group.gather([best.text for best, *_ in own])):
        outputs[rank :: group.size] = share
    return outputs
