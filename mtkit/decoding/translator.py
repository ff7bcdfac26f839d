"""Raw text in, raw text out, line for line."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from mtkit.data.plan import batches_by_length
from mtkit.data.tokens import Sentences
from mtkit.decoding.beam import Hypothesis, beam_search
from mtkit.decoding.incremental import IncrementalDecoder
from mtkit.model.config import Search
from mtkit.model.folder import Model
from mtkit.progress import Task
from mtkit.text.languages import base_language
from mtkit.text.lines import normalize
from mtkit.text.sentences import split_sentences

log = logging.getLogger(__name__)

# Source tokens times beam in one batch, which bounds the cache.
_BATCH_TOKENS = {"cpu": 8192, "cuda": 16384}
_LEAST_WIDTH = 16  # even a short input has its logits, and may have a long output
_WRITTEN_WITHOUT_SPACES = ("zh", "ja")


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # log P / length penalty, summed over the line's sentences


class Translator:
    def __init__(self, model: Model, search: Search, *, split: bool = True) -> None:
        self._model, self._search, self._split = model, search, split
        self._device = model.transformer.embedding.weight.device
        self._blank_pieces = model.subwords.blank_pieces()
        target_language = base_language(model.config.target_language)
        self._space = "" if target_language in _WRITTEN_WITHOUT_SPACES else " "

    def translate_lines(
        self, lines: Sequence[str], first_line: int | None = 1, task: Task | None = None
    ) -> list[Translation]:
        """Warnings count lines from `first_line`; None silences them."""
        parts = [
            self._parts(line, None if first_line is None else first_line + index)
            for index, line in enumerate(lines)
        ]
        sources = [source for sources in parts for source in sources]
        found = iter(self._search_all(sources, task or Task(""), len(lines)))
        return [self._join([next(found) for _ in sources]) for sources in parts]

    def _parts(self, line: str, number: int | None) -> list[list[int]]:
        """The pieces of each sentence of a line. A blank line has none."""
        config, subwords = self._model.config, self._model.subwords
        text = normalize(line)
        sentences = split_sentences(text, config.source_language) if self._split else [text]
        encoded = subwords.encode(sentence.strip() for sentence in sentences)
        limit = config.max_source_length
        if number is not None and any(len(pieces) > limit for pieces in encoded):
            log.warning(
                "Line %d has a sentence of more than %d pieces, which is translated in parts.",
                number,
                limit,
            )
        parts = []
        for pieces in encoded:
            start = 0
            while start < len(pieces):
                stop = start + limit
                if stop < len(pieces):
                    cuts = (i for i in range(stop, start, -1) if subwords.starts_word(pieces[i]))
                    stop = next(cuts, stop)
                parts.append(pieces[start:stop])
                start = stop
        return parts

    @torch.inference_mode()
    def _search_all(self, sources: list[list[int]], task: Task, lines: int) -> list[Hypothesis]:
        search, transformer = self._search, self._model.transformer
        lengths = np.array([len(source) + 1 for source in sources], dtype=np.int64)
        order = np.argsort(-lengths, kind="stable")
        budget = _BATCH_TOKENS[self._device.type] // search.beam
        found: dict[int, Hypothesis] = {}
        done = task.done
        for part in batches_by_length(lengths[order].clip(min=_LEAST_WIDTH), budget):
            indices = order[part].tolist()
            batch = [sources[index] for index in indices]
            limits = [
                min(max(len(source) + search.extra_length, 2), transformer.shape.max_positions - 1)
                for source in batch
            ]
            decoder = IncrementalDecoder(transformer, Sentences.of(batch), self._blank_pieces)
            best = beam_search(decoder, limits, search.beam, search.alpha, self._device)
            found.update(zip(indices, best, strict=True))
            task.done = done + lines * len(found) // len(sources)
        task.done = done + lines
        return [found[index] for index in range(len(sources))]

    def _join(self, parts: list[Hypothesis]) -> Translation:
        text = self._space.join(self._model.subwords.decode(part.pieces) for part in parts)
        return Translation(text, sum((part.score for part in parts), 0.0))
