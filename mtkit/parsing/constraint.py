"""The rule that makes a parser's every output a well-formed tree over exactly its input."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mtkit.text.subwords import EOS


class TreeConstraint:
    """A hypothesis may copy the input's next piece, open a phrase before a word, or close the
    innermost phrase after one. It opens none that it would have no room to close."""

    def __init__(
        self,
        brackets: Mapping[str, int],
        starts_word: Callable[[int], bool],
        sources: Sequence[list[int]],
        max_pieces: Sequence[int],
        device: torch.device,
    ) -> None:
        # The brackets are one run of pieces: each opening one, then its closing one.
        first = min(brackets.values())
        self._brackets = slice(first, first + len(brackets))
        inputs = [[*source, EOS] for source in sources]
        breaks = [[*map(starts_word, source), True] for source in sources]
        self._inputs, self._breaks = (
            pad_sequence(list(map(torch.tensor, rows)), batch_first=True).to(device)
            for rows in (inputs, breaks)
        )
        spare = [limit - len(source) for source, limit in zip(sources, max_pieces, strict=True)]
        self._most_phrases = torch.tensor(spare, device=device) // 2

    def __call__(self, beam: Any, next_log_p: Tensor) -> None:
        """Forbid what may not follow each hypothesis of the search's `Beam`."""
        tokens, brackets = beam.prefixes, self._brackets
        is_bracket = (tokens >= brackets.start) & (tokens < brackets.stop)
        opens = is_bracket & ((tokens - brackets.start) % 2 == 0)
        depths = (2 * opens - is_bracket.long()).cumsum(dim=1)
        depth = depths[:, -1:]
        # On a GPU, hypotheses that have ended stay in the batch for a few steps.
        copied = ((~is_bracket).sum(dim=1) - 1).clamp(max=self._inputs.shape[1] - 1)
        coming, is_break = (
            each[beam.owners, copied, None] for each in (self._inputs, self._breaks)
        )
        steps = torch.arange(beam.length, device=tokens.device)
        innermost = tokens.gather(
            1, (steps * (opens & (depths == depth))).amax(dim=1, keepdim=True)
        )

        has_room = (opens.sum(dim=1) < self._most_phrases[beam.owners])[:, None]
        may_open = is_break & (coming != EOS) & has_room
        may_close = is_break & (depth > 0) & ~opens[:, -1:]
        pieces = torch.arange(brackets.start, brackets.stop, device=tokens.device)
        is_opening = (pieces - brackets.start) % 2 == 0
        allowed = torch.where(is_opening, may_open, may_close & (pieces == innermost + 1))
        of_brackets = next_log_p[:, brackets].masked_fill(~allowed, -torch.inf)

        # The words are given, so to copy one has the probability of all words together. Else
        # a beam would favour the hypotheses that put off a rare word.
        of_copy = next_log_p[:, brackets.stop :].logsumexp(dim=1, keepdim=True)
        of_end = next_log_p[:, EOS, None].masked_fill(depth > 0, -torch.inf)
        of_coming = torch.where(coming == EOS, of_end, of_copy)
        next_log_p.fill_(-torch.inf).scatter_(1, coming, of_coming)
        next_log_p[:, brackets] = of_brackets
