"""Find a model by its folder or its hub name. A hub model is converted once, into the cache."""

import json
import logging
import re
from pathlib import Path

from mtkit.store.model import CONFIG_FILE, read_config
from mtkit.store.run import default_model, find_model
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder, cache_folder, remove_leftovers

log = logging.getLogger(__name__)

_OUR_FOLDERS = ("runs", "data")
_SMALL_FILES = ["*.json", "*.model", "*.spm", "README.md"]
_WEIGHTS = (["model*.safetensors"], ["pytorch_model*.bin"])


def is_hub_name(path: Path) -> bool:
    """OWNER/NAME, where nothing local is called OWNER. Else it is a mistyped path."""
    owner = path.parent
    is_local = owner.exists() or owner.name in _OUR_FOLDERS
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(path), re.ASCII)) and not is_local


def locate(path: Path | None) -> Path:
    """The folder of a model, a checkpoint, a run or a hub name."""
    path = path or default_model()
    if not is_hub_name(path):
        if _is_transformers(path):
            raise MtkitError(
                f"{path} is in transformers' format. Run: mtkit import {path} --out DIR"
            )
        return find_model(path)
    folder = cache_folder() / "models" / "--".join(path.parts)
    if not folder.exists():
        _convert_once(str(path), folder)
    return folder


def download(name: str) -> Path:
    """The model's own files, in the hub's cache. Of its weights, one format is enough."""
    from huggingface_hub import snapshot_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        for patterns in _WEIGHTS:
            folder = Path(snapshot_download(name, allow_patterns=[*_SMALL_FILES, *patterns]))
            if any(folder.glob(patterns[0])):
                break
    except Exception as error:  # the library has many types for the network and the hub
        reason = str(error).strip().partition("\n")[0]
        raise MtkitError(
            f"{name} does not exist here, and cannot be had from the Hugging Face hub ({reason}). "
            "Check the path or the name, and the network."
        ) from None
    return folder


def announce(name: str, folder: Path) -> None:
    origin = read_config(folder).origin
    revision = f", revision {origin.revision[:12]}," if origin.revision else ""
    terms = f"has the licence {origin.license}" if origin.license else "states no licence"
    log.info("%s%s %s. Its terms also hold for what you make from it.", name, revision, terms)


def _convert_once(name: str, folder: Path) -> None:
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if folder.exists():  # another process has just done it
            return
        original = download(name)

        from mtkit.convert.from_huggingface import convert  # it imports torch

        remove_leftovers(folder.parent, folder.name)
        with atomic_folder(folder) as partial:
            convert(original, name, None, partial)
        announce(name, folder)


def _is_transformers(folder: Path) -> bool:
    try:
        return "model_type" in json.loads((folder / CONFIG_FILE).read_bytes())
    except (OSError, ValueError, TypeError):
        return False
