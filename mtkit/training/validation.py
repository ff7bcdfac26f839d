"""Perplexity and the score of greedy search on the validation set. Processes share the work."""

from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from mtkit.backends.choice import Backends, backends_for, backends_in_memory
from mtkit.config.options import Options
from mtkit.config.recipe import Training
from mtkit.scoring.metrics import Bleu, validation_metric
from mtkit.store.model import ModelSpec, Validation
from mtkit.store.prepared import Prepared
from mtkit.text.languages import split_pair
from mtkit.training.distributed import Group
from mtkit.training.lora import live_weights
from mtkit.training.loss import Objective
from mtkit.translate.translator import Translator
from mtkit.util.progress import Task


def validate_live(
    model: ModelSpec, objective: Objective, data: Prepared, settings: Training, group: Group
) -> Validation:
    """Validate the weights that are being trained."""
    transformer, int8 = objective.model.eval(), _options(settings).uses_int8
    with torch.no_grad():
        weights, cores = live_weights(transformer), torch.get_num_threads()
        backends = backends_in_memory(model, transformer, weights, objective.autocast, int8, cores)
        validation = _validate(model, backends, data, settings, group)
    transformer.train()
    return validation


def validate_stored(folder: Path, data: Prepared, settings: Training, group: Group) -> Validation:
    """Validate a model with its own vocabulary, which need not be the data's."""
    model = ModelSpec.read(folder)
    backends = backends_for([(model, folder)], _options(settings), str(group.device))
    return _validate(model, backends, data, settings, group)


def _options(settings: Training) -> Options:
    """A copy of the model in fp32 would take more memory than LoRA's training does."""
    return Options(beam=1, split=False, protect=False, int8=bool(settings.lora_rank))


def _validate(
    model: ModelSpec, backends: Backends, data: Prepared, settings: Training, group: Group
) -> Validation:
    """With several directions, the perplexity is of all pieces, and the score is the mean."""
    translator = Translator(model, backends, _options(settings))
    own, log_probs = slice(group.rank, None, group.size), list[float]()
    scores, bleus = {}, []
    for langs, sides in data.valid.items():
        sources, targets = (_sample(side, settings.valid_pairs) for side in sides)
        options = translator.options.updated({"langs": langs if model.config.prompt else None})
        to_pieces, most = translator.pipeline(options).pair, model.max_pieces
        pairs = [to_pieces(x, y, 0)[0] for x, y in zip(sources[own], targets[own], strict=True)]
        log_probs += chain(*translator.backend.score([(x[:most], y[:most]) for x, y in pairs]))

        found = translator.search_block(sources[own], Task(""), options, warn=False)
        outputs = [""] * len(sources)
        for rank, share in enumerate(group.gather([best.text for best, *_ in found])):
            outputs[rank :: group.size] = share
        metric: Any = validation_metric(settings.valid_metric, split_pair(langs)[1], targets)
        scores[langs] = metric.corpus_score(outputs, [targets])
        if metric.name == "chrf":  # with no language, so that it needs no extra tokeniser
            bleus.append(Bleu(None, targets).corpus_score(outputs, [targets]))
    loss = -torch.tensor([*chain(*group.gather(log_probs))], dtype=torch.float64).mean()
    return Validation(
        perplexity=loss.exp().item(),  # math.exp raises on overflow
        score=fmean(scores.values()),
        metric=metric.name,
        signature=metric.signature(),
        bleu=fmean(bleus) if bleus else None,
        directions=scores if len(scores) > 1 else {},
    )


def _sample(lines: list[str], most: int | None) -> list[str]:
    count = min(most or len(lines), len(lines))
    return [lines[index * len(lines) // count] for index in range(count)]
