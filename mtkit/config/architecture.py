"""What a model is, apart from its weights. No torch."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from mtkit.config.settings import Settings

Rate = Annotated[float, Field(ge=0, lt=1)]


class Architecture(Settings):
    """The columns of the paper's Table 3. The defaults are its base model."""

    encoder_layers: PositiveInt = 6
    decoder_layers: PositiveInt = 6
    d_model: PositiveInt = 512
    d_ff: PositiveInt = 2048
    heads: PositiveInt = 8
    d_k: PositiveInt | None = None  # by default d_model / heads, as is d_v
    d_v: PositiveInt | None = None
    dropout: Rate = 0.1
    norm: Literal["post", "pre"] = "post"
    positions: Literal["sinusoidal", "learned"] = "sinusoidal"
    max_positions: Annotated[int, Field(ge=4)] = 1024
    # Not in the paper; imported models need them.
    activation: Literal["relu", "gelu", "swish"] = "relu"
    output_bias: bool = False
    # Not in the paper: a parser's brackets take no position in its output.
    skip_brackets: bool = False

    @model_validator(mode="after")
    def _heads_divide(self) -> "Architecture":
        if self.d_model % self.heads and not (self.d_k and self.d_v):
            raise ValueError(
                f"model.heads ({self.heads}) does not divide model.d_model ({self.d_model}). "
                "Change one, or set model.d_k and model.d_v."
            )
        return self

    @property
    def key_size(self) -> int:
        return self.d_k or self.d_model // self.heads

    @property
    def value_size(self) -> int:
        return self.d_v or self.d_model // self.heads

    @property
    def keys_width(self) -> int:
        return self.heads * self.key_size

    @property
    def values_width(self) -> int:
        return self.heads * self.value_size


class Search(Settings):
    """Section 6.1."""

    beam: PositiveInt = 4
    alpha: Annotated[float, Field(ge=0, le=10)] = 0.6
    extra_length: NonNegativeInt = 50  # pieces that an output may have beyond its input's
