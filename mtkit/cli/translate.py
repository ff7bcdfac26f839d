"""`mtkit translate`"""

import json as json_module
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, TextIO

from typer import Argument, Option

from mtkit import progress
from mtkit.cli.console import exit_quietly, log, suggest
from mtkit.cli.inputs import is_stdin, open_blocks
from mtkit.errors import UsageError
from mtkit.files import atomic_file, check_file_replaceable
from mtkit.text.lines import read_lines


def translate(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Raw text. By default standard input.")
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR",
            help="A model, checkpoint or run. By default MTKIT_MODEL, else the newest run.",
        ),
    ] = None,
    beam: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Beam size; 1 is greedy. By default the model's."),
    ] = None,
    alpha: Annotated[
        float | None,
        Option(metavar="X", min=0, max=10, help="Length penalty. By default the model's."),
    ] = None,
    split: Annotated[bool, Option(help="Translate each sentence of a line by itself.")] = True,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="By default standard output.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the file at --output.")] = False,
    json: Annotated[bool, Option("--json", help="Print a JSON object for each line.")] = False,
) -> None:
    """Translate raw text, line for line."""
    if model and len(model) > 1:
        raise UsageError("Give one --model.")
    if alpha != alpha:
        raise UsageError("--alpha must be a number.")
    if output:
        check_file_replaceable(output, "--output", force)
    # Read a file through first: bad input then fails before any output, and the bar has an end.
    total = sum(1 for _ in read_lines(file)) if file and file.is_file() else None

    with ExitStack() as stack:
        blocks = stack.enter_context(open_blocks(file))

        from mtkit.decoding.translator import Translator
        from mtkit.model.folder import load_model
        from mtkit.model.hardware import default_device, keep_freed_memory
        from mtkit.model.runs import find_model

        keep_freed_memory()
        folder = find_model(model[0] if model else None)
        loaded = load_model(folder, default_device())
        config = loaded.config
        chosen = {key: x for key, x in (("beam", beam), ("alpha", alpha)) if x is not None}
        translator = Translator(loaded, config.search.model_copy(update=chosen), split=split)
        log.info(
            "Translating %s-%s with %s.", config.source_language, config.target_language, folder
        )

        is_typed = is_stdin(file) and sys.stdin.isatty()
        if is_typed:
            log.info("Type a line and press Enter. Ctrl-D ends.")
        sink = _open_output(output, stack)
        task = progress.Task("Translating", "lines", total)
        if not (is_typed or sink.isatty()):  # a bar would tangle with the text
            stack.enter_context(progress.display(task))
        for block in blocks:
            translations = translator.translate_lines(block, int(task.done) + 1, task)
            _write(sink, (_as_json(asdict(each)) if json else each.text for each in translations))

    log.info(
        "Wrote %s to %s.", progress.format_count(task.done, "line"), output or "standard output"
    )
    if not (is_typed or json):
        reference = file.parent / f"{file.stem}.{config.target_language}" if file else None
        known = reference and reference != output and reference.is_file()
        suggest("score", output or "HYP", "--ref", reference if known else "REF")


def _open_output(output: Path | None, stack: ExitStack) -> TextIO:
    if output is None:
        return sys.stdout
    if output.is_file() or not output.exists():  # a device or a pipe cannot be renamed over
        output = stack.enter_context(atomic_file(output.resolve()))
    return stack.enter_context(output.open("w", encoding="utf-8", newline="\n"))


def _as_json(fields: dict[str, object]) -> str:
    return json_module.dumps(fields, ensure_ascii=False)


def _write(sink: TextIO, lines: Iterator[str]) -> None:
    try:
        sink.writelines(line + "\n" for line in lines)
        sink.flush()  # whoever wrote to the pipe may be waiting for this answer
    except BrokenPipeError:
        exit_quietly()
