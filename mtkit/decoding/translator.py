"""Raw text in, raw text out, line for line."""

import logging
import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from mtkit.decoding.beam import Hypothesis, length_penalty
from mtkit.decoding.engine import Engine
from mtkit.decoding.mbr import by_agreement
from mtkit.decoding.network import Network
from mtkit.decoding.options import Options
from mtkit.decoding.parts import Cutter, Translation, join_best, join_in_turn
from mtkit.errors import MtkitError, UsageError
from mtkit.model.folder import load_model
from mtkit.model.hardware import default_device
from mtkit.model.runs import find_model
from mtkit.progress import Task
from mtkit.text.glossary import Glossary
from mtkit.text.languages import space_of
from mtkit.text.lines import normalize
from mtkit.text.subwords import EOS

log = logging.getLogger(__name__)

Location = str | os.PathLike[str]
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Scores:
    """Of a given translation. A pair too long for the model has -inf, and no pieces."""

    score: float  # log P / length penalty, as search scores it
    log_prob: float
    pieces: list[str]  # the last is </s>
    piece_log_probs: list[float]


class Translator:
    """Every method may be called from several threads at once."""

    def __init__(self, engine: Engine, options: Options) -> None:
        self._engine, self._options, self.config = engine, options, engine.model.config
        if options.shortlist and not engine.model.shortlist:
            raise UsageError("This model has no shortlist. Leave out --shortlist.")
        glossary = Glossary.of(options.glossary or {}, self.config.languages)
        self._cut = Cutter(engine.model, engine.max_pieces, options.split, glossary)

    @classmethod
    def load(
        cls,
        path: Location | Sequence[Location] | None = None,
        *,
        device: str | None = None,
        **options: Any,
    ) -> "Translator":
        """Load a model, checkpoint or run; several are an ensemble.

        The options are those of `mtkit translate`, with `_` for `-`.
        """
        chosen = Options().updated(options)
        paths = [path] if isinstance(path, str | os.PathLike) else path or []
        folders = [find_model(Path(each)) for each in paths] or [find_model(None)]
        place = torch.device(device) if device else default_device()
        first, *others = models = [load_model(folder, place) for folder in folders]
        for folder, other in zip(folders[1:], others, strict=True):
            if (other.subwords, other.config.langs) != (first.subwords, first.config.langs):
                raise MtkitError(
                    f"{folder} and {folders[0]} differ in their languages or subwords. An "
                    "ensemble's models need data prepared with the same --vocab-from."
                )
        names = ", ".join(map(str, folders))
        log.info("Translating %s with %s.", first.config.langs, names)
        networks = [Network.packed(model.transformer, chosen.uses_int8) for model in models]
        return cls(Engine(first, networks), chosen)

    def translate(self, lines: Iterable[str], **options: Any) -> list[str]:
        """The best translation of each line. Options given here hold for this call."""
        return [best.text for best, *_ in self.search(lines, **options)]

    def search(self, lines: Iterable[str], **options: Any) -> list[list[Translation]]:
        """The `nbest` translations of each line, with their scores."""
        return self._with(options).search_block(_checked(lines))

    def score(self, lines: Iterable[str], translations: Iterable[str]) -> list[Scores]:
        """How likely the model finds each given translation. Lines are not split."""
        sources, targets = _checked(lines), _checked(translations)
        if len(sources) != len(targets):
            raise UsageError(f"{len(sources)} lines need as many translations, not {len(targets)}.")
        return self.score_block(sources, targets)

    def search_block(
        self, lines: Sequence[str], task: Task | None = None, warn: bool = True
    ) -> list[list[Translation]]:
        """The lines follow those that `task` has counted."""
        task, options = task or Task(""), self._options
        done = int(task.done)
        parts = [self._cut(line, number, warn) for number, line in enumerate(lines, done + 1)]
        sources = [source for sources in parts for source in sources]
        found = {}
        for index, hypotheses in self._engine.search(sources, options):
            found[index] = self._as_text(hypotheses)
            task.done = done + len(lines) * len(found) // len(sources)
        task.done = done + len(lines)

        in_order = (found[index] for index in range(len(sources)))
        join = join_in_turn if options.samples else join_best
        space = space_of(self.config.target_language)
        return [
            join([next(in_order) for _ in sources], options.nbest, space)
            if sources
            else [Translation("", 0.0)] * options.nbest
            for sources in parts
        ]

    def score_block(
        self, lines: Sequence[str], translations: Sequence[str], task: Task | None = None
    ) -> list[Scores]:
        task, subwords = task or Task(""), self._engine.model.subwords
        sources = subwords.encode(map(normalize, lines))
        pairs = zip(sources, subwords.encode_target(map(normalize, translations)), strict=True)
        results = [Scores(-math.inf, -math.inf, [], [])] * len(lines)
        fitting = {}
        for index, pair in enumerate(pairs):
            if max(map(len, pair)) <= self._engine.max_pieces:
                fitting[index] = pair
            else:
                limit, number = self._engine.max_pieces, task.done + index + 1
                log.warning("Line %d has more than %d pieces, and gets no score.", number, limit)
        alpha = self.config.search.alpha if self._options.alpha is None else self._options.alpha
        for index, each in zip(fitting, self._engine.force(list(fitting.values())), strict=True):
            score = sum(each) / length_penalty(len(each), alpha)
            names = subwords.names([*fitting[index][1], EOS])
            results[index] = Scores(score, sum(each), names, each)
        task.done += len(lines)
        return results

    def _with(self, changes: dict[str, Any]) -> "Translator":
        if not changes:
            return self
        options = self._options.updated(changes)
        if options.uses_int8 != self._options.uses_int8:
            raise UsageError("int8 and fast change the weights, so give them to Translator.load.")
        return Translator(self._engine, options)

    def _as_text(self, hypotheses: list[Hypothesis]) -> list[Translation]:
        decode = self._engine.model.subwords.decode
        found = [Translation(decode(each.pieces), each.score) for each in hypotheses]
        if self._options.mbr and found:
            return [found[index] for index in by_agreement([each.text for each in found])]
        return found or [Translation("", -math.inf)]  # a model whose weights are not finite


def _checked(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str):
        raise UsageError("Give a list of lines, not one string: [text].")
    lines = list(lines)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str) or _SURROGATE.search(line):
            raise UsageError(f"Line {number} is not Unicode text: {line!r:.60}. Give a str.")
    return lines
