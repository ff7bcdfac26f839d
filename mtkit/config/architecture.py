"""A model's architecture, and its default search."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from mtkit.config.settings import Settings

Rate = Annotated[float, Field(ge=0, lt=1)]
Width = Annotated[int, Field(ge=1, le=1000)]  # of a beam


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
    positions: Literal["sinusoidal", "learned", "relative", "rotary", "fairseq"] = "sinusoidal"
    max_positions: Annotated[int, Field(ge=4, le=100_000)] = 1024

    # Not in the paper: see model/variants.py.
    activation: Literal["relu", "gelu", "gelu_tanh", "swish"] = "relu"
    gated: bool = False
    norm_type: Literal["layer", "rms"] = "layer"
    norm_epsilon: PositiveFloat = 1e-5
    biases: bool = True
    attention_dropout: Rate = 0.0
    scale_attention: bool = True
    scale_embedding: bool = True
    embedding_norm: bool = False
    shared_positions: bool = True
    relative_buckets: Annotated[int, Field(ge=4, le=10_000)] = 32
    relative_distance: PositiveInt = 128
    tied_output: bool = True
    output_bias: bool = False
    start_token: Literal["bos", "eos"] = "bos"
    skip_brackets: bool = False

    @model_validator(mode="after")
    def _sizes_fit(self) -> "Architecture":
        if self.d_model % self.heads and not (self.d_k and self.d_v):
            raise ValueError(
                f"model.heads ({self.heads}) does not divide model.d_model ({self.d_model}). "
                "Change one, or set model.d_k and model.d_v."
            )
        if self.positions == "rotary" and self.key_size % 2:
            raise ValueError("Rotary positions turn pairs of numbers. Set an even model.d_k.")
        if self.positions == "relative" and self.skip_brackets:
            raise ValueError("model.skip_brackets does not work with relative positions.")
        if self.relative_distance <= self.relative_buckets // 2:
            raise ValueError("model.relative_distance must exceed half of model.relative_buckets.")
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

    @property
    def attention_scale(self) -> float:
        return self.key_size**-0.5 if self.scale_attention else 1.0

    @property
    def embedding_scale(self) -> float:
        return self.d_model**0.5 if self.scale_embedding else 1.0

    @property
    def output_scale(self) -> float:
        """A tied embedding that is not scaled up as input is scaled down as output, as in T5."""
        return self.d_model**-0.5 if self.tied_output and not self.scale_embedding else 1.0

    @property
    def supports_fp16(self) -> bool:
        """T5, which does not scale its attention, has activations beyond fp16's range."""
        return self.scale_attention

    def parameters(self, vocab_size: int) -> int:
        """The approximate number of parameters: it counts only the matrices."""
        attention = 2 * self.d_model * (self.keys_width + self.values_width)
        layer = attention + (2 + self.gated) * self.d_model * self.d_ff
        layers = (
            self.encoder_layers + self.decoder_layers
        ) * layer + self.decoder_layers * attention
        return layers + (2 - self.tied_output) * vocab_size * self.d_model


class Search(Settings):
    """The search that a model uses by default (section 6.1)."""

    beam: Width = 4
    alpha: Annotated[float, Field(ge=0, le=10)] = 0.6
    extra_length: NonNegativeInt = 50  # pieces that an output may have beyond its input's
