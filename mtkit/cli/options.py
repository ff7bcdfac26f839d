"""Options that several commands share, and what all commands do with their options."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option
from typer.core import TyperCommand

from mtkit.cli.console import exit_quietly, log
from mtkit.util.errors import UsageError


def count(help: str) -> Any:
    return Option(metavar="N", help=help)


def number(help: str) -> Any:
    return Option(metavar="X", help=help)


Models = Annotated[
    list[Path] | None,
    Option(
        metavar="DIR",
        help="A model, checkpoint, run or hub name; repeat it for an ensemble. By default "
        "MTKIT_MODEL, else the newest run.",
    ),
]
Langs = Annotated[
    str | None, Option(metavar="SRC-TGT", help="The direction, if the model has several.")
]
Beam = Annotated[int | None, count("Beam size; 1 is greedy. By default the model's.")]
Alpha = Annotated[float | None, number("Length penalty. By default the model's.")]
Split = Annotated[bool, Option(help="Translate each sentence of a line by itself.")]
Protect = Annotated[bool, Option(help="Keep tags, placeholders, addresses and capitals.")]
Keep = Annotated[
    list[str] | None, Option(metavar="REGEX", help="Leave what matches as it is; repeatable.")
]
Terms = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Terms to use: TSV, CSV, xlsx, TBX or OmegaT's; repeatable."),
]
Memories = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Your own translations: all that `prepare` reads; repeatable."),
]
NoRepeat = Annotated[int | None, count("Let no run of N pieces occur twice.")]
BackendName = Annotated[
    str | None, Option(metavar="NAME", help="native or pytorch. By default the fastest that can.")
]
Half = Annotated[bool, Option(help="Multiply in 16 bits on a GPU.")]
CudaGraphs = Annotated[
    bool, Option("--cuda-graphs", help="On a GPU, replay each step of search as one CUDA graph.")
]
Fast = Annotated[
    bool, Option("--fast", help="Use the approximations that suit the model and device.")
]
Int8 = Annotated[bool | None, Option(help="Multiply in 8 bits on a CPU.")]
UseShortlist = Annotated[bool | None, Option(help="Consider only likely output pieces.")]
Prune = Annotated[float | None, number("Drop hypotheses whose log P trails by X.")]


def search_options(context: Context) -> dict[str, Any]:
    """Those of the command's options that `Translator` takes. A mistake shows before a model
    loads."""
    from mtkit.config.options import Options

    given = context.params.items()
    chosen = {name: x for name, x in given if name in Options.model_fields and x not in (None, ())}
    Options().updated(chosen)
    return chosen


class Command(TyperCommand):
    SEVERAL: tuple[str, ...] = ()  # options that take all paths after them, as a wildcard gives

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        for arg in args:
            if (option := "".join(spelt_out[-2:-1])) in self.SEVERAL and not arg.startswith("-"):
                spelt_out.append(option)
            spelt_out.append(arg)
        given = Counter(arg.partition("=")[0] for arg in spelt_out if arg.startswith("--"))
        for each in self.params:
            if given[each.opts[0]] > 1 and not (each.multiple or getattr(each, "is_flag", False)):
                if each.metavar in (
                    "FILE",
                    "DIR",
                    "PATH",
                    "CHECKPOINT",
                ):  # a file must not be dropped
                    raise UsageError(f"{each.opts[0]} takes one path. Give it once.")
                log.warning("%s is given more than once. Only the last counts.", each.opts[0])
        return super().parse_args(ctx, spelt_out)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # typer would take it for a failure
            return exit_quietly()
