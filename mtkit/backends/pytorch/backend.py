"""Search, forced scores and attention weights in PyTorch."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from mtkit.backends.base import (
    Attention,
    Backend,
    Hypothesis,
    Pair,
    SearchOptions,
    Segment,
    in_batches,
)
from mtkit.backends.pytorch.decoders import CachedDecoder, Ensemble, mean_probability
from mtkit.backends.pytorch.graphs import GraphDecoder
from mtkit.backends.pytorch.search import (
    Decoder,
    EndAtLimit,
    ForcedPrefix,
    NoRepeats,
    OnlyText,
    Rewards,
    Rule,
    Strategy,
    beam_search,
)
from mtkit.backends.pytorch.strategies import Sampling, TopK
from mtkit.backends.steering import rewards_for
from mtkit.config.recipe import Precision
from mtkit.model import weights
from mtkit.model.hardware import (
    autocast,
    best_precision,
    default_device,
    is_out_of_memory,
    named_device,
)
from mtkit.model.packing import Batch, to_device
from mtkit.model.transformer import Transformer
from mtkit.store.model import ModelSpec
from mtkit.store.tokens import Sentences
from mtkit.util.errors import MtkitError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Source tokens x hypotheses x d_model in one batch, which bounds the KV caches.
_BATCH_CELLS = {"cpu": 1 << 21, "cuda": 1 << 25}
_FORCED_TOKENS = 1024  # a batch's logits are held at once


class PyTorchBackend(Backend):
    def __init__(
        self,
        model: ModelSpec,
        members: Sequence[Transformer],
        precision: Precision = "fp32",
        graphs: bool = False,
    ) -> None:
        """Several members are an ensemble, and `model` is the first one's."""
        self._model, self._members, self._precision = model, members, precision
        self._device, self._graphs = members[0].device, graphs
        self._blanks = model.subwords.blank_pieces()

    @classmethod
    def load(
        cls,
        models: Sequence[tuple[ModelSpec, Path]],
        device: str | None,
        half: bool,
        graphs: bool = False,
    ) -> "PyTorchBackend":
        place = named_device(device) if device else default_device()
        # Never bf16, which would round a logit of 10 to a sixteenth.
        is_half = half and place.type == "cuda" and best_precision(place, 0) != "fp32"
        is_half &= all(model.config.model.supports_fp16 for model, _ in models)
        members = []
        for model, folder in models:
            member = weights.load(model, folder)
            if is_half:
                _halve_matrices(member)
            members.append(_moved(member, place, folder))
        precision: Precision = "fp16" if is_half else "fp32"
        return cls(models[0][0], members, precision, graphs and place.type == "cuda")

    def batch_tokens(self, options: SearchOptions) -> int:
        d_model = sum(member.shape.d_model for member in self._members)
        cells = max(d_model, 128, self._model.config.vocab_size // 128)  # a cache, or the logits
        return max(1, _BATCH_CELLS[self._device.type] // (options.beam * cells))

    def search(self, batch: Sequence[Segment], options: SearchOptions) -> list[list[Hypothesis]]:
        hypotheses: dict[Segment, list[Hypothesis]] = {}
        for length in {len(segment.prefix) for segment in batch}:  # each needs a search of its own
            alike = [segment for segment in batch if len(segment.prefix) == length]
            results = self._within_memory(partial(self._search, options), alike)
            hypotheses.update(zip(alike, results, strict=True))
        return [hypotheses[segment] for segment in batch]

    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        return in_batches(partial(self._within_memory, self._score), pairs, _FORCED_TOKENS)

    def attention(self, pairs: Sequence[Pair]) -> list[Attention]:
        return [self.all_attention(pair)["cross"] for pair in pairs]

    def all_attention(self, pair: Pair) -> dict[str, Attention]:
        """Return each kind of attention as (layers, heads, queries, keys).

        A source ends in EOS, and a target starts at BOS.
        """
        model = self._members[0]
        batch = Batch.of(Sentences.of(pair[:1]), Sentences.of(pair[1:]), self._device)
        with torch.inference_mode(), autocast(self._device, self._precision), _Recorder() as calls:
            model.decode(batch.target, model.encode(batch.source))
        if not calls.weights:
            raise MtkitError(
                "Tags, --align and `mtkit attention` need attention weights, and the model's code "
                "no longer calls F.scaled_dot_product_attention, from which they are read. Call it."
            )
        layers, (source, target) = model.shape.encoder_layers, (len(side) + 1 for side in pair)
        return {
            "encoder": np.stack(calls.weights[:layers])[..., :source, :source],
            "decoder": np.stack(calls.weights[layers::2])[..., :target, :target],
            "cross": np.stack(calls.weights[layers + 1 :: 2])[..., :target, :source],
        }

    def _search(self, options: SearchOptions, batch: list[Segment]) -> list[list[Hypothesis]]:
        model, device = self._model, self._device
        sources, limits = [each.source for each in batch], [each.limit for each in batch]
        shortlists, constraint = None, model.subwords.constraint
        rewards = rewards_for(batch, self)
        if options.shortlist and model.shortlist and not constraint:
            rewarded = [[reward.piece for reward in each] for each in rewards]
            shortlists = to_device(model.shortlist.for_sentences(sources, rewarded), device)
        batched = Sentences.of(sources)
        members: list[Decoder]
        if self._graphs and shortlists is None and not constraint:
            steps = max(limits) + 1
            members = [GraphDecoder(each, batched, options.beam, steps) for each in self._members]
        else:
            members = [CachedDecoder(each, batched, shortlists) for each in self._members]

        prefixes = [each.prefix for each in batch]
        only_text = OnlyText(self._blanks, device, len(prefixes[0]), not model.subwords.has_bytes)
        rules: list[Rule] = [only_text, EndAtLimit(limits, device)]
        if constraint:
            rules = [constraint(sources, limits, device)]
        elif options.no_repeat:
            rules.append(NoRepeats(options.no_repeat))
        if any(rewards):
            rules.append(Rewards(rewards, device))
        rules.append(ForcedPrefix(prefixes, device))

        strategy: Strategy = TopK(options.beam)
        if options.sample:
            draws = [torch.from_numpy(options.draws(each)) for each in batch]
            padded = nn.utils.rnn.pad_sequence(draws, batch_first=True).mT.to(device)
            strategy = Sampling(padded, options.temperature, options.top_k, options.top_p)
        return beam_search(Ensemble(members), strategy, rules, limits, options, device)

    def _score(self, pairs: list[Pair]) -> list[list[float]]:
        sources, targets = (Sentences.of(side) for side in zip(*pairs, strict=True))
        batch = Batch.of(sources, targets, self._device)
        log_p = [
            member(batch.source, batch.target)
            .log_softmax(dim=-1, dtype=torch.float32)
            .gather(1, batch.labels[:, None])[:, 0]
            for member in self._members
        ]
        return [x.tolist() for x in mean_probability(log_p).cpu().split(targets.lengths.tolist())]

    def _within_memory(
        self, work: Callable[[list[Item]], list[Result]], batch: list[Item]
    ) -> list[Result]:
        """Do the work, and halve any batch that does not fit in memory."""
        try:
            with torch.inference_mode(), autocast(self._device, self._precision):
                return work(batch)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        # Only here are the failed attempt's tensors free.
        if len(batch) == 1:
            raise MtkitError("One sentence does not fit in memory. Lower --beam or --mbr.")
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return [result for half in halves for result in self._within_memory(work, half)]


def _halve_matrices(model: Transformer) -> None:
    """Cast the operands of products once, where autocast would at each step of search."""
    linears = (module for module in model.modules() if isinstance(module, nn.Linear))
    operands = [parameter for linear in linears for parameter in linear.parameters()]
    for operand in (*operands, model.embedding.output_weight(), model.bias):
        if operand is not None:
            operand.data = operand.data.half()


def _moved(model: Transformer, device: torch.device, folder: Path) -> Transformer:
    try:
        return model.to(device)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        size = sum(parameter.nbytes for parameter in model.parameters())
        raise MtkitError(
            f"The weights of {folder} take {size / 1e9:.3g} GB, and do not fit in the free memory "
            f"of {device}. Choose a free or larger card, or give --device cpu."
        ) from None


class _Recorder(TorchFunctionMode):
    """torch's fused kernel never holds the weights, so this computes them beside each call."""

    def __init__(self) -> None:
        super().__init__()
        self.weights: list[Attention] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is scaled_dot_product_attention:
            q, k, _, *rest = args
            # Attention to an identity matrix gives the weights themselves.
            identity = torch.eye(k.shape[2]).to(k).repeat(*k.shape[:2], 1, 1)
            weights: Tensor = func(q, k, identity, *rest, **kwargs or {})
            self.weights.append(weights[0].float().cpu().numpy())
        return func(*args, **kwargs or {})
