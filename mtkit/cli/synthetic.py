"""`mtkit distil` and `mtkit back-translate`. Both are a few other commands, which each resume."""

import hashlib
import shlex
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from mtkit.cli.console import log, suggest, without_suggestions
from mtkit.text.lines import Reading, normalize, read_lines
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import atomic_file, checksum

_MOST_SPLICED_FROM = 1_000_000  # lines, which are held in memory

Name = Annotated[str, Argument(metavar="NAME", help="It writes data/NAME and runs/NAME.")]
Overrides = Annotated[
    list[str] | None,
    Argument(metavar="KEY=VALUE", help="Recipe keys to set, such as train.minutes=30."),
]
Devices = Annotated[
    int | None, Option(metavar="N", min=1, help="Processes that translate and train.")
]
VocabSize = Annotated[
    int | None, Option(metavar="N", min=1, help="Pieces in the vocabulary. By default 8000.")
]


def distil(
    context: Context,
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
    """Train a small, fast model on a teacher's translations (Kim and Rush 2016)."""
    from mtkit.config.prompt import SEVERAL
    from mtkit.convert.hub import locate
    from mtkit.data.splicing import spliced
    from mtkit.store.model import ModelSpec
    from mtkit.text.languages import language_tag

    steps = _Steps(context, name, recipe, overrides, vocab_size, devices)
    prompt, direction = ModelSpec.read(locate(teacher[0])).prompt_for(langs)
    if SEVERAL in direction:
        raise UsageError(f"The teacher has several directions. {prompt.describe()}")
    source, target = (
        langs.split("-") if langs else (language_tag(x).replace("-", "_") for x in direction)
    )
    _check_parallel(f"{source}-{target}", [valid] if valid else [])
    lines: Iterable[str] = read_lines(text, Reading((source,)))
    if augment:
        some = list(
            map(
                normalize,
                islice(read_lines(text, Reading((source,), quiet=True)), _MOST_SPLICED_FROM),
            )
        )
        lines = chain(lines, spliced(some, augment))
    pair = steps.translate(text, lines, teacher, (source, target), ["--int8"], augment)
    steps.train(name, f"{source}-{target}", ["--train", pair, *_option("--valid", valid)])
    suggest("translate", "FILE", "--model", Path("runs", name), "--fast", "--beam", 1)


def back_translate(
    context: Context,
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
    recipe: Annotated[str, Option(metavar="NAME", help="The recipe of both models.")] = "small",
    vocab_size: VocabSize = None,
    devices: Devices = None,
) -> None:
    """Learn from text in the target language too, by translating it back (Sennrich et al. 2016)."""
    steps = _Steps(context, name, recipe, overrides, vocab_size, devices)
    _check_parallel(langs, [*train, *([valid] if valid else [])])
    if "," in langs:
        raise UsageError("--langs takes one direction here, such as en-de.")
    source, target = langs.split("-")
    if not any(read_lines(text, Reading((target,), quiet=True))):
        raise MtkitError(f"{text} has no text. Give one sentence on each line.")
    real = [*chain(*(("--train", path) for path in train)), *_option("--valid", valid)]
    if not model:
        model = [steps.train(f"{name}-reverse", f"{target}-{source}", real)]
    pair = steps.translate(
        text, read_lines(text, Reading((target,))), model, (target, source), ["--int8"]
    )
    run = steps.train(name, langs, [*real, "--back-translated", pair])
    suggest("translate", "FILE", "--model", run)


class _Steps:
    def __init__(
        self,
        context: Context,
        name: str,
        recipe: str,
        overrides: list[str] | None,
        vocab_size: int | None,
        devices: int | None,
    ) -> None:
        from mtkit.config.recipe import find_recipe, load_recipe

        if Path(name).name != name or name in ("", "..") or "=" in name:
            raise UsageError(f"NAME is {name!r}. Give a plain name, such as student.")
        load_recipe(
            find_recipe(recipe), ["data=data", *(overrides or ())]
        )  # so that a typo shows at once
        self._root, self._name, self._recipe = (
            context.find_root().command,
            name,
            [recipe, *(overrides or ())],
        )
        self._vocab_size, self._devices = (
            _option("--vocab-size", vocab_size),
            _option("--devices", devices),
        )

    def translate(
        self,
        text: Path,
        lines: Iterable[str],
        models: list[Path],
        direction: tuple[str, str],
        options: list[str],
        variant: int = 0,
    ) -> Path:
        """Returns the prefix of the two files. Their folder's name changes with what they come
        from."""
        from mtkit.convert.hub import locate
        from mtkit.store.model import CONFIG_FILE

        if not text.is_file():
            raise MtkitError(f"{text} is not a file. Check the path.")
        origins = [
            checksum(text),
            *(checksum(locate(each) / CONFIG_FILE) for each in models),
            direction,
            variant,
        ]
        folder = Path(
            "data", f"{self._name}-text", hashlib.sha256(repr(origins).encode()).hexdigest()[:12]
        )
        source, target = (folder / f"synthetic.{code}" for code in direction)
        if not source.exists():
            with (
                atomic_file(source) as temporary,
                temporary.open("w", encoding="utf-8", newline="\n") as file,
            ):
                file.writelines(f"{normalize(line)}\n" for line in lines if line.strip())
        if not target.exists():
            chosen = [
                *chain(*(("--model", each) for each in models)),
                "--langs",
                "-".join(direction),
            ]
            self._run(
                "translate",
                source,
                *chosen,
                "--no-protect",
                *options,
                *self._devices,
                "--output",
                target,
            )
        return folder / "synthetic"

    def train(self, name: str, langs: str, files: list[object]) -> Path:
        from mtkit.store.model import read_config
        from mtkit.store.run import AVERAGE, checkpoint_steps

        run = Path("runs", name)
        self._run("prepare", name, "--langs", langs, *files, *self._vocab_size)
        self._run(
            "train", *self._recipe, f"data={Path('data', name)}", *self._devices, "--out", run
        )
        if (
            not (run / AVERAGE).exists()
            or read_config(run / AVERAGE).averaged_at != checkpoint_steps(run)[-1]
        ):
            self._run("average", run)
        return run

    def _run(self, *arguments: object) -> None:
        words = list(map(str, arguments))
        log.info("+ mtkit %s", shlex.join(words))
        with without_suggestions():
            self._root.main(words, "mtkit", standalone_mode=False)


def _check_parallel(langs: str, paths: list[Path]) -> None:
    """Now, and not after hours of translating."""
    from mtkit.data.own_files import describe_files

    for corpus in describe_files(langs, paths).train if paths else ():
        if corpus.file and not Path(corpus.archive or corpus.file).is_file():
            raise MtkitError(f"{corpus.name} does not exist. Check the path.")


def _option(name: str, value: object) -> list[object]:
    return [] if value is None else [name, value]
