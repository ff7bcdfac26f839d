"""The positions of a parser's output, for `model.skip_brackets`."""

from dataclasses import replace
from typing import Any

from torch import nn

from mtkit.text.subwords import EOS


class SkipBrackets(nn.Module):
    """Brackets take no position. The word to copy then stands at the decoder's own position, and
    the model need not learn to count."""

    def __init__(self, bracket_count: int) -> None:
        super().__init__()
        self.last_bracket = EOS + bracket_count  # their pieces follow EOS

    def forward(self, target: Any) -> Any:
        """Give the model's `Packed` target with these positions."""
        in_search = target.prefixes is not None
        tokens = target.prefixes if in_search else target.tokens[target.pad_index]
        positions = ((tokens <= EOS) | (tokens > self.last_bracket)).cumsum(dim=1) - 1
        return replace(target, positions=positions[:, -1] if in_search else target.pack(positions))
