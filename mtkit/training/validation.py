"""Perplexity and greedy BLEU on the validation set, with the work shared among processes."""

import torch

from mtkit.data.plan import Split
from mtkit.data.prepared import Prepared
from mtkit.data.tokens import Sentences
from mtkit.decoding.translator import Translator
from mtkit.model.folder import Model, Validation
from mtkit.model.hardware import Precision, autocast
from mtkit.scoring.metrics import bleu_metric
from mtkit.training.batches import load_update
from mtkit.training.group import Group
from mtkit.training.learner import Objective


class Validator:
    def __init__(
        self, model: Model, data: Prepared, precision: Precision, batch_tokens: int, group: Group
    ) -> None:
        self._transformer, self._data = model.transformer, data
        self._precision, self._group = precision, group
        self._objective = Objective(model.transformer, 0.0, precision)
        greedy = model.config.search.model_copy(update={"beam": 1})
        self._translator = Translator(model, greedy, split=False)
        self._bleu = bleu_metric(model.config.target_language)
        most = model.config.model.max_positions - 1
        self._source, self._target = (
            Sentences.of([pieces[:most] for pieces in data.subwords.encode(lines)])
            for lines in (data.valid_sources, data.valid_targets)
        )
        self._split = Split(batch_tokens, group.rank, group.size)

    def __call__(self) -> Validation:
        self._transformer.eval()
        # Search meets ever new shapes, and compiling for them would cost more than it saves.
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            validation = Validation(perplexity=self._perplexity(), bleu=self._greedy_bleu())
        self._transformer.train()
        return validation

    def _perplexity(self) -> float:
        """Per piece, EOS included, without label smoothing."""
        update = load_update(self._source, self._target, self._split, self._group.device)
        own = float(sum(self._objective(batch) for batch in update.batches))
        loss = sum(self._group.gather(own)) / update.tokens
        return torch.tensor(loss, dtype=torch.float64).exp().item()  # math.exp raises on overflow

    def _greedy_bleu(self) -> float:
        group, sources = self._group, self._data.valid_sources
        with autocast(group.device, self._precision):
            own = self._translator.translate_lines(sources[group.rank :: group.size], None)
        hypotheses = [""] * len(sources)
        for rank, share in enumerate(group.gather([translation.text for translation in own])):
            hypotheses[rank :: group.size] = share
        return self._bleu.corpus_score(hypotheses, [self._data.valid_targets]).score
