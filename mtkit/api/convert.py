"""Import a model from transformers, or export one to another library. Both check the result."""

from importlib.util import find_spec
from pathlib import Path

from mtkit.convert import from_huggingface, hub, to_ctranslate2, to_huggingface, verify
from mtkit.model import weights
from mtkit.store.model import MODEL_LAYOUT, WEIGHTS_FILE, ModelSpec
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder, check_folder_replaceable
from mtkit.util.processes import memory_bytes

_EXPORTERS = {"ctranslate2": to_ctranslate2, "huggingface": to_huggingface}


def import_model(source: Path, out: Path, langs: str | None, force: bool) -> float | None:
    """Return the largest difference in a logit, or None if that cannot be checked here."""
    check_folder_replaceable(out, MODEL_LAYOUT, force)
    name = hub.hub_name(source)
    if not (name or source.is_dir()):
        raise MtkitError(f"{source} is neither a folder nor a hub name such as google-t5/t5-small.")
    original = hub.download(name) if name else source
    with atomic_folder(out, like=() if name else source) as folder:
        model, ids = from_huggingface.convert(original, name or str(source), langs, folder)
        needed = 5 * model.config.model.parameters(model.config.vocab_size)  # fp32, and some room
        if not find_spec("transformers") or needed > memory_bytes():
            return None
        with progress.track("Checking"):
            return verify.against_transformers(model, weights.load(model, folder), original, ids)


def export_model(folder: Path, to: str, out: Path, force: bool) -> float:
    """Return the largest difference between the scores of the export and of the original."""
    exporter, model = _EXPORTERS[to], ModelSpec.read(folder)
    check_folder_replaceable(out, exporter.LAYOUT, force)
    if model.subwords.constraint:
        raise MtkitError(
            f"{folder} is a parser, whose search only mtkit has. Use mtkit.Translator."
        )
    sources = [folder, folder / WEIGHTS_FILE]
    with progress.track("Converting and checking"), atomic_folder(out, like=sources) as partial:
        return float(exporter.export(model, weights.load(model, folder), partial))
