"""The backend in C++, for a CPU. It imports no torch. native/csrc/ has the model and the search."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mtkit.backends.base import (
    Attention,
    Backend,
    Finished,
    Hypothesis,
    Pair,
    SearchOptions,
    Segment,
    Take,
    batches_of,
)
from mtkit.config.architecture import Architecture
from mtkit.config.positions import fixed_positions, relative_buckets, sinusoids
from mtkit.native import _core
from mtkit.parsing.subwords import ParserSubwords
from mtkit.store.model import ModelSpec, probe_pair
from mtkit.text.subwords import BOS, EOS
from mtkit.util.processes import thread_count

_SLICE_SECONDS = 0.02  # between two chances to take new sentences, or to stop
_LEAST_TOKENS, _MOST_TOKENS, _FORCED_TOKENS = 768, 3072, 512
_FP32_GAP, _INT8_GAP = 0.002, 0.3  # in a piece's log P, on the probe
_LEAST_LENGTH = 16  # as the scheduler counts a short segment


class MismatchError(Exception):
    """These weights belong to another formula than the one in C++."""


class NativeBackend(Backend):
    def __init__(
        self,
        model: ModelSpec,
        weights: Mapping[str, np.ndarray],
        kernels: _core.Kernels,
        int8: bool = False,
    ) -> None:
        self._model, self._int8, self.workers = model, int8, thread_count()
        self._rules = {
            "blanks": model.subwords.blank_pieces(),
            "allow_unk": not model.subwords.has_bytes,
        }
        unread = set(weights)

        def stored(name: str) -> np.ndarray:
            unread.discard(name)
            return weights[name]

        def read(name: str) -> np.ndarray:
            return np.ascontiguousarray(_tensor(name, model.config.model, stored))

        try:
            self._core = _core.Transformer(kernels, _shape(model), read, int8)
        except (KeyError, ValueError, TypeError) as error:
            raise MismatchError(f"its weights do not fit its architecture: {error}") from None
        if unread:
            raise MismatchError(f"it has the unknown weight {min(unread)}")
        if not int8 and self._probe_gap() > _FP32_GAP:
            raise MismatchError("it was trained with other formulas")
        if int8 and self._probe_gap() > _INT8_GAP:  # fp32 tells if rounding alone is the cause
            NativeBackend(model, weights, kernels)

    def unsupported(self, options: SearchOptions) -> str | None:
        return "parsing" if isinstance(self._model.subwords, ParserSubwords) else None

    def batch_tokens(self, options: SearchOptions) -> int:
        """Enough rows for the products to run at full speed, and no more, so that caches last."""
        live = options.beam / 2 if options.margin else options.beam
        # A step reads all weights once, so the fewer their bytes, the fewer rows pay for that.
        by_width = self._model.config.model.d_model * (6 if self._int8 else 12)
        return int(min(max(by_width, _LEAST_TOKENS), _MOST_TOKENS) / max(live, 1))

    def search(self, batch: Sequence[Segment], options: SearchOptions) -> list[list[Hypothesis]]:
        waiting = [list(batch)]
        found = dict(
            x
            for done in self.stream(lambda _: waiting.pop() if waiting else [], options)
            for x in done
        )
        return [found[segment] for segment in batch]

    def stream(self, take: Take, options: SearchOptions) -> Iterator[Finished]:
        shortlist = self._shortlist if options.shortlist else None
        search = _core.Search(self._core, shortlist, vars(options) | self._rules, self.workers)
        running: dict[int, Segment] = {}
        room = capacity = self.batch_tokens(options)
        while True:
            # Sentences join a few at a time, so that the encoder's products are large too.
            for segment in take(room) if 5 * room > capacity else ():
                draws = options.draws(segment).ravel().tolist() if options.sample else ()
                search.add(id(segment), segment.source, segment.limit, segment.prefix, draws)
                running[id(segment)] = segment
                room -= max(len(segment.source), _LEAST_LENGTH)
            if not running:
                return
            finished = [
                (running.pop(key), [Hypothesis(*each) for each in found])
                for key, found in search.advance(_SLICE_SECONDS)
            ]
            room += sum(max(len(segment.source), _LEAST_LENGTH) for segment, _ in finished)
            yield finished

    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        found: dict[int, list[float]] = {}
        for batch in batches_of(pairs, _FORCED_TOKENS):
            scores = self._core.force([pairs[index] for index in batch], [], self.workers)
            found.update(zip(batch, scores, strict=True))
        return [found[index] for index in range(len(pairs))]

    def attention(self, pairs: Sequence[Pair]) -> list[Attention]:
        maps = self._model.config.model.decoder_layers, self._model.config.model.heads
        found = [np.empty((*maps, len(y) + 1, len(x) + 1), np.float32) for x, y in pairs]
        for batch in batches_of(pairs, _FORCED_TOKENS):
            self._core.force([pairs[i] for i in batch], [found[i] for i in batch], self.workers)
        return found

    @cached_property
    def _shortlist(self) -> _core.Shortlist | None:
        if not (lists := self._model.shortlist):
            return None
        return _core.Shortlist(
            self._core, lists.always.astype(np.int32), lists.translations.astype(np.int32)
        )

    def _probe_gap(self) -> float:
        """A checkpoint holds what the code that trained it made of one pair."""
        if not (expected := self._model.config.probe):
            return 0.0
        found = self.score([probe_pair(self._model)])[0]
        return float(np.abs(np.subtract(found, expected)).mean())


def _shape(model: ModelSpec) -> dict[str, Any]:
    shape = model.config.model
    derived = ("key_size", "value_size", "attention_scale", "embedding_scale", "output_scale")
    return {
        **vars(shape),
        **{name: getattr(shape, name) for name in derived},
        "vocab_size": model.config.vocab_size,
        "activation": _core.Activation[shape.activation],
        "pre_norm": shape.norm == "pre",
        "rms_norm": shape.norm_type == "rms",
        "relative": shape.positions == "relative",
        "rotary": shape.positions == "rotary",
        "start_token": BOS if shape.start_token == "bos" else EOS,
        "skipped_brackets": len(getattr(model.subwords, "brackets", ())) * shape.skip_brackets,
    }


def _tensor(name: str, shape: Architecture, stored: Callable[[str], np.ndarray]) -> np.ndarray:
    """A stored weight, or a table of positions."""
    stack, _, kind = name.partition("_")
    if name == "turns":
        return sinusoids(shape.max_positions, shape.key_size)
    if kind == "bias" and stack in ("encoder", "decoder"):
        table = stored(f"{stack}_positions.weight").reshape(shape.relative_buckets, -1)
        return table[relative_buckets(shape, stack == "decoder")].T
    if kind == "positions" and shape.positions == "learned":
        is_shared = shape.shared_positions or stack == "encoder"
        return stored("embedding.positions" if is_shared else "embedding.decoder_positions")
    return fixed_positions(shape) if kind == "positions" else stored(name)
