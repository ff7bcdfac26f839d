"""How to translate: the options that `mtkit translate` and `Translator` share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from mtkit.config.architecture import Width
from mtkit.config.settings import Settings
from mtkit.text.placeables import check_pattern
from mtkit.util.errors import UsageError

_FAST_MARGIN = 2.5
# Label smoothing gives every piece some probability, and such samples make poor candidates.
_MBR_TOP_K = 5


class Options(Settings):
    langs: str | None = None
    beam: Width | None = None  # by default the model's, as is alpha
    alpha: Annotated[float, Field(ge=0, le=10)] | None = None
    nbest: Width = 1
    split: bool = True
    protect: bool = True
    keep: tuple[str, ...] = ()  # regular expressions for more placeables
    align: bool = False
    no_repeat: PositiveInt | None = None
    glossary: Path | tuple[Path | dict[str, str], ...] | dict[str, str] | None = None
    memory: tuple[Path, ...] = ()

    sample: bool = False
    mbr: Width | None = None
    temperature: Annotated[float, Field(ge=0.01)] = 1.0
    top_k: PositiveInt | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    seed: NonNegativeInt = 1

    backend: Literal["native", "pytorch"] | None = None  # by default the fastest that can
    half: bool = True  # on a GPU
    cuda_graphs: bool = False  # on a GPU
    fast: bool = False  # the default of the next three
    int8: bool | None = None
    shortlist: bool | None = None
    prune: PositiveFloat | None = None

    @field_validator("keep", "memory", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | Path) else given or ()

    @model_validator(mode="after")
    def _fit_together(self) -> "Options":
        for pattern in self.keep:
            check_pattern(pattern)
        if self.keep and not self.protect:
            raise ValueError("--keep protects text, so leave out --no-protect.")
        if not self.samples and (self.top_k or self.top_p or self.temperature != 1):
            raise ValueError("--temperature, --top-k and --top-p need --sample or --mbr.")
        if self.samples and (self.beam or self.prune):
            raise ValueError("--sample and --mbr have no beam: no --beam or --prune.")
        if self.nbest > (self.mbr or self.beam or self.nbest):
            raise ValueError(
                f"--nbest {self.nbest} needs a --beam or --mbr of {self.nbest} or more."
            )
        return self

    def updated(self, changes: dict[str, Any]) -> "Options":
        try:
            return Options.model_validate(self.model_dump() | changes)
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["type"] == "value_error":
                raise UsageError(str(problem["ctx"]["error"])) from None
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                known = ", ".join(Options.model_fields)
                raise UsageError(f"There is no option {name}. The options: {known}.") from None
            flag = name.replace("_", "-")
            raise UsageError(f"--{flag} is {problem['input']!r}. {problem['msg']}.") from None

    @property
    def samples(self) -> int:
        """How many to draw for each sentence; 0 in beam search."""
        return self.mbr or (self.nbest if self.sample else 0)

    @property
    def sampled_top_k(self) -> int | None:
        return self.top_k or (_MBR_TOP_K if self.mbr and not self.top_p else None)

    @property
    def uses_int8(self) -> bool:
        return self.fast if self.int8 is None else self.int8

    @property
    def uses_shortlist(self) -> bool:
        return self.fast if self.shortlist is None else self.shortlist

    @property
    def margin(self) -> float | None:
        """An n-best list needs its weaker hypotheses."""
        return None if self.nbest > 1 else self.prune or (_FAST_MARGIN if self.fast else None)
