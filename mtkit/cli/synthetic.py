"""`mtkit distil` and `mtkit back-translate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import suggest
from mtkit.util.processes import keep_freed_memory

Name = Annotated[str, Argument(metavar="NAME", help="It writes data/NAME and runs/NAME.")]
Overrides = Annotated[
    list[str] | None,
    Argument(metavar="KEY=VALUE", help="Recipe keys to set, such as train.minutes=30."),
]
Devices = Annotated[
    int | None, Option(metavar="N", min=1, help="Processes that translate and train.")
]
VocabSize = Annotated[
    int | None, Option(metavar="N", min=1, help="Pieces. By default it follows from the text.")
]


def distil(
    name: Name,
    teacher: Annotated[
        list[Path],
        Option(metavar="DIR", help="A model, run or hub name; repeat it for an ensemble."),
    ],
    text: Annotated[Path, Option(metavar="FILE", help="Sentences in the source language.")],
    overrides: Overrides = None,
    langs: Annotated[
        str | None, Option(metavar="SRC-TGT", help="The direction, if the teacher has several.")
    ] = None,
    valid: Annotated[
        Path | None,
        Option(
            metavar="PATH", help="Parallel validation text; else some of the teacher's is held out."
        ),
    ] = None,
    augment: Annotated[
        int,
        Option(
            metavar="N",
            min=0,
            max=20_000_000,
            help="Add N sentences, spliced from those of --text.",
        ),
    ] = 0,
    recipe: Annotated[str, Option(metavar="NAME", help="The student's recipe.")] = "student",
    vocab_size: VocabSize = None,
    devices: Devices = None,
) -> None:
    """Train a small, fast model on a teacher's translations."""
    from mtkit.api import synthetic

    keep_freed_memory()
    result = synthetic.distil(
        name,
        *overrides or (),
        teacher=teacher,
        text=text,
        langs=langs,
        valid=valid,
        augment=augment,
        recipe=recipe,
        vocab_size=vocab_size,
        devices=devices,
    )
    suggest("translate", "FILE", "--model", result.path, "--fast", "--beam", 1)


def back_translate(
    name: Name,
    langs: Annotated[str, Option(metavar="SRC-TGT", help="The direction of the model to train.")],
    train: Annotated[
        list[Path], Option(metavar="PATH", help="Parallel text, as for prepare; repeatable.")
    ],
    text: Annotated[Path, Option(metavar="FILE", help="Sentences in the target language.")],
    overrides: Overrides = None,
    valid: Annotated[
        Path | None, Option(metavar="PATH", help="Parallel validation text; else some is held out.")
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="A model for the reverse direction. By default one is trained."),
    ] = None,
    allow_suspect: Annotated[
        bool, Option("--allow-suspect", help="Use parallel text that looks swapped or shifted.")
    ] = False,
    recipe: Annotated[str, Option(metavar="NAME", help="The recipe of both models.")] = "auto",
    vocab_size: VocabSize = None,
    devices: Devices = None,
) -> None:
    """Train on text in the target language too, by translating it back."""
    from mtkit.api import synthetic

    keep_freed_memory()
    result = synthetic.back_translate(
        name,
        *overrides or (),
        langs=langs,
        train=train,
        text=text,
        valid=valid,
        model=model,
        allow_suspect=allow_suspect,
        recipe=recipe,
        vocab_size=vocab_size,
        devices=devices,
    )
    suggest("translate", "FILE", "--model", result.path)
