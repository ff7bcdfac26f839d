"""`mtkit attention`"""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import log
from mtkit.util import progress
from mtkit.util.errors import UsageError
from mtkit.util.figures import check_image_path, draw_attention

_MOST_PIECES = 100


class Kind(str, Enum):
    encoder = "encoder"
    decoder = "decoder"
    cross = "cross"


def attention(
    sentence: Annotated[str, Argument(metavar="SENTENCE", help="Raw text.")],
    out: Annotated[Path, Option(metavar="FILE", help="PNG, SVG or PDF.")],
    model: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="A model, checkpoint or run. By default MTKIT_MODEL, else the newest run.",
        ),
    ] = None,
    langs: Annotated[
        str | None, Option(metavar="SRC-TGT", help="The direction, if the model has several.")
    ] = None,
    kind: Annotated[
        list[Kind] | None,
        Option(metavar="KIND", help="encoder, decoder or cross; repeatable. By default all."),
    ] = None,
    layer: Annotated[
        list[int] | None, Option(metavar="N", help="From 1; repeatable. By default all.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the file at --out.")] = False,
) -> None:
    """Translate a sentence, and draw the attention of each layer and head."""
    check_image_path(out, force)

    from mtkit.backends.pytorch.backend import PyTorchBackend
    from mtkit.config.options import Options
    from mtkit.convert.hub import locate
    from mtkit.store.model import ModelSpec
    from mtkit.translate.translator import Translator

    folder = locate(model)
    loaded = ModelSpec.read(folder)
    backend = PyTorchBackend.load([(loaded, folder)], None, False)
    options = Options(langs=langs, split=False, protect=False)
    translator = Translator(loaded, [lambda: backend], options)
    encode = translator.pipeline(options).pair
    (pieces, _), _ = encode(sentence, "", 1)
    if not sentence.strip() or len(pieces) > _MOST_PIECES:
        raise UsageError(f"Give one sentence of 1 to {_MOST_PIECES} pieces.")
    (translation,) = translator.translate([sentence])
    pair, _ = encode(sentence, translation, 1)
    kinds = [each.value for each in kind or Kind]
    source, target = map(loaded.subwords.names, pair)
    with progress.track("Drawing"):
        draw_attention(backend.all_attention(pair), source, target, kinds, layer or (), out)
    print(translation)
    log.info("Wrote %s.", out)
