"""The backend in C++, for a CPU. It imports no torch. native/csrc/ has the model and the search."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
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
    in_batches,
    length_penalty,
)
from mtkit.backends.steering import rewards_for
from mtkit.config.architecture import Architecture
from mtkit.config.positions import fixed_positions, relative_buckets, sinusoids
from mtkit.native import _core
from mtkit.store.model import ModelSpec, probe_pair
from mtkit.store.probe import matches_probe
from mtkit.text.subwords import BOS, EOS
from mtkit.util.processes import thread_count

_SLICE_SECONDS = 0.02  # between two chances to take new sentences, or to stop
_LEAST_TOKENS, _MOST_TOKENS, _FORCED_TOKENS = 768, 3072, 512
_LEAST_LENGTH = 16  # as the scheduler counts a short segment


class MismatchError(Exception):
    """The C++ does not compute what these weights or the Python code call for."""


class NativeBackend(Backend):
    def __init__(
        self,
        model: ModelSpec,
        weights: Mapping[str, np.ndarray],
        kernels: _core.Kernels,
        int8: bool = False,
    ) -> None:
        self.model, self.kernels, self._int8, self.workers = model, kernels, int8, thread_count()
        self._rules = {
            "blanks": model.subwords.blank_pieces(),
            "allow_unk": not model.subwords.has_bytes,
        }
        unread = set(weights)

        def stored(name: str) -> np.ndarray:
            unread.discard(name)
            tensor = weights[name]
            if np.isnan(tensor.max()):
                raise MismatchError(f"its weight {name} is not a number (NaN)")
            return tensor

        def read(name: str) -> np.ndarray:
            return np.ascontiguousarray(_tensor(name, model.config.model, stored))

        try:
            self._core = _core.Transformer(kernels, _shape(model), read, int8, self.workers)
        except (KeyError, ValueError, TypeError) as error:
            raise MismatchError(f"its weights do not fit its architecture: {error}") from None
        if unread:
            raise MismatchError(f"it has the unknown weight {min(unread)}")
        if (probe := model.config.probe) and not int8:
            (scores,) = self.score([probe_pair(model)])
            if not matches_probe(scores, probe):
                raise MismatchError("it was trained with other formulas")

    def batch_tokens(self, options: SearchOptions) -> int:
        """Take just enough rows for the products to run at full speed, so that caches last."""
        live = options.beam / 2 if options.margin else options.beam
        # A step reads all weights once, so the fewer their bytes, the fewer rows pay for that.
        by_width = self.model.config.model.d_model * (6 if self._int8 else 12)
        return int(min(max(by_width, _LEAST_TOKENS), _MOST_TOKENS) / max(live, 1))

    def search(self, batch: Sequence[Segment], options: SearchOptions) -> list[list[Hypothesis]]:
        waiting = [list(batch)]
        stream = self.stream(lambda _: waiting.pop() if waiting else [], options)
        hypotheses = dict(chain.from_iterable(stream))
        return [hypotheses[segment] for segment in batch]

    def stream(self, take: Take, options: SearchOptions) -> Iterator[Finished]:
        shortlist = self._shortlist if options.shortlist else None
        lengths = range(1, self.model.config.model.max_positions + 1)
        penalties = [length_penalty(length, options.alpha) for length in lengths]
        settings = vars(options) | self._rules | {"length_penalties": penalties}
        search = _core.Search(self._core, shortlist, settings, self.workers)
        running: dict[int, Segment] = {}
        room = capacity = self.batch_tokens(options)
        while True:
            # Sentences join a few at a time, so that the encoder's products are large too.
            batch = take(room) if 5 * room > capacity else []
            for segment, rewards in zip(batch, rewards_for(batch, self), strict=True):
                draws = options.draws(segment).ravel().tolist() if options.sample else ()
                search.add(
                    id(segment), segment.source, segment.limit, segment.prefix, draws, rewards
                )
                running[id(segment)] = segment
                room -= max(len(segment.source), _LEAST_LENGTH)
            if not running:
                return
            finished = [
                (running.pop(key), [Hypothesis(*each) for each in hypotheses])
                for key, hypotheses in search.advance(_SLICE_SECONDS)
            ]
            room += sum(max(len(segment.source), _LEAST_LENGTH) for segment, _ in finished)
            yield finished

    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        return in_batches(
            lambda batch: self._core.force(batch, [], self.workers), pairs, _FORCED_TOKENS
        )

    def attention(self, pairs: Sequence[Pair]) -> list[Attention]:
        return in_batches(self._attention, pairs, _FORCED_TOKENS)

    def _attention(self, pairs: list[Pair]) -> list[Attention]:
        layers, heads = self.model.config.model.decoder_layers, self.model.config.model.heads
        maps = [np.empty((layers, heads, len(y) + 1, len(x) + 1), np.float32) for x, y in pairs]
        self._core.force(pairs, maps, self.workers)
        return maps

    @cached_property
    def _shortlist(self) -> _core.Shortlist | None:
        if not (lists := self.model.shortlist):
            return None
        return _core.Shortlist(
            self._core, lists.always.astype(np.int32), lists.translations.astype(np.int32)
        )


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
    }


def _tensor(name: str, shape: Architecture, stored: Callable[[str], np.ndarray]) -> np.ndarray:
    """Return a stored weight, or compute a table of positions."""
    stack, _, kind = name.partition("_")
    if name == "rope_table":
        return sinusoids(shape.max_positions, shape.key_size)
    if kind == "bias" and stack in ("encoder", "decoder"):
        table = stored(f"{stack}_positions.weight").reshape(shape.relative_buckets, -1)
        return table[relative_buckets(shape, stack == "decoder")].T
    if kind == "positions" and shape.positions == "learned":
        is_shared = shape.shared_positions or stack == "encoder"
        return stored("embedding.positions" if is_shared else "embedding.decoder_positions")
    return fixed_positions(shape) if kind == "positions" else stored(name)
