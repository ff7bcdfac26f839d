"""What an output may not do. Each rule sets the log-probability of forbidden tokens to -inf."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mtkit.decoding.beam import Beam
from mtkit.text.subwords import EOS, PAD


class OnlyText:
    """No control token, and no empty output: it cannot end at once, nor after a lone blank."""

    def __init__(self, blank_pieces: Sequence[int], device: torch.device) -> None:
        self._no_text = torch.tensor([EOS, *blank_pieces], device=device)

    def __call__(self, beam: Beam, next_log_p: Tensor) -> None:
        next_log_p[:, : EOS + (beam.length == 1)] = -torch.inf
        if beam.length == 2:
            is_blank = (beam.prefixes[:, -1:] == self._no_text).any(dim=1, keepdim=True)
            next_log_p.scatter_(1, torch.where(is_blank, self._no_text, PAD), -torch.inf)


class EndAtLimit:
    def __init__(self, max_pieces: Sequence[int], device: torch.device) -> None:
        self._least, self._limits = min(max_pieces), torch.tensor(max_pieces, device=device)

    def __call__(self, beam: Beam, next_log_p: Tensor) -> None:
        if beam.length > self._least:
            at_limit = self._limits[beam.owners, None] < beam.length
            next_log_p[:, EOS + 1 :].masked_fill_(at_limit, -torch.inf)


class NoRepeats:
    """No run of `size` pieces occurs twice."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __call__(self, beam: Beam, next_log_p: Tensor) -> None:
        if beam.length > self._size:
            runs = beam.prefixes.unfold(1, self._size, 1)  # (rows, runs, size)
            would_repeat = (runs[..., :-1] == runs[:, -1:, 1:]).all(dim=-1)
            next_log_p.scatter_(1, torch.where(would_repeat, runs[..., -1], PAD), -torch.inf)
