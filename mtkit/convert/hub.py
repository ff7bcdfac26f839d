"""Find a model by its folder or its hub name. A hub model is converted once, into the cache."""

import json
import logging
import re
from pathlib import Path

from mtkit.store.model import CONFIG_FILE, REMEDY, read_config
from mtkit.store.run import default_model, find_model
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder, cache_folder, remove_leftovers, verify

log = logging.getLogger(__name__)

_OWNER_AND_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_USUAL_FOLDERS = ("runs", "data", "models", "out", "output", "checkpoints", "exports")
# The last is never run. Only its name tells SMaLL-100 from M2M-100.
_SMALL_FILES = ["*.json", "*.model", "*.spm", "README.md", "tokenization_small100.py"]
_WEIGHTS = (["model*.safetensors"], ["pytorch_model*.bin"])


def hub_name(path: Path) -> str | None:
    """Return OWNER/NAME, unless `path` may be a mistyped local one, which can be private."""
    name = str(path)
    if not _OWNER_AND_NAME.fullmatch(name) or path.parent.exists():
        return None
    if not _cached(name).exists() and _resembles_a_folder(path.parent.name):
        raise MtkitError(
            f"{name} does not exist. It looks like a mistyped path, so it was not sent to the "
            f"Hugging Face hub. If it is a model there, run `hf download {name} --local-dir DIR` "
            "and `mtkit import DIR`."
        )
    return name


def locate(path: Path | None) -> Path:
    """Find the folder of a model, a checkpoint, a run or a hub name."""
    path = path or default_model()
    if name := hub_name(path):
        if not _is_intact(_cached(name)):
            _convert_once(name, _cached(name))
        return _cached(name)
    if _is_transformers(path):
        raise MtkitError(f"{path} is in transformers' format. Run: mtkit import {path} --out DIR")
    return find_model(path)


def download(name: str) -> Path:
    """Fetch a model's files into the hub's cache. Of its weights, one format is enough."""
    from huggingface_hub import snapshot_download

    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    hub_log.setLevel(logging.ERROR)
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
    finally:
        hub_log.setLevel(level)
    return folder


def announce(name: str, folder: Path) -> None:
    origin = read_config(folder).origin
    revision = f", revision {origin.revision[:12]}," if origin.revision else ""
    terms = f"has the licence {origin.license}" if origin.license else "states no licence"
    log.info("%s%s %s. Its terms also hold for what you make from it.", name, revision, terms)


def _resembles_a_folder(owner: str) -> bool:
    from rapidfuzz.distance import OSA

    folders = [*_USUAL_FOLDERS, *(path.name for path in Path().glob("*") if path.is_dir())]
    return any(OSA.distance(owner, folder, processor=str.lower) <= 1 for folder in folders)


def _cached(name: str) -> Path:
    return cache_folder() / "models" / name.replace("/", "--")


def _is_intact(folder: Path) -> bool:
    try:
        for name, checksum in read_config(folder).checksums.items():
            verify(folder / name, checksum, REMEDY)
    except MtkitError:
        return False
    return True


def _convert_once(name: str, folder: Path) -> None:
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if _is_intact(folder):  # another process has just done it
            return
        if folder.exists():
            log.info("The cached copy of %s is damaged, so it is converted again.", name)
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
