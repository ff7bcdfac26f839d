"""A published model's tokenizer files as our subwords, and its way to name languages."""

import base64
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtkit.config.prompt import ANY, Prompt
from mtkit.text.pieces import parse, renumbered
from mtkit.text.subwords import Subwords
from mtkit.util.errors import MtkitError

_FAIRSEQ_CONTROLS = ["<s>", "<pad>", "</s>", "<unk>"]
_LANGUAGE_TOKEN = re.compile(r"([a-z]{2,3}_[A-Z][A-Za-z]{1,3})|__([a-z_]{2,8})__")
# In the order of their ids. transformers 5 saves M2M-100's tokenizer without this list.
_M2M_LANGUAGES = (
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu "
    "ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr "
    "ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr "
    "uk ur uz vi wo xh yi yo zh zu"
)
_LEAST_SHARED = 0.75  # of a SentencePiece model's pieces, that its vocab.json must have
_T5_LANGUAGES = {"en": "English", "de": "German", "fr": "French", "ro": "Romanian"}


@dataclass(frozen=True)
class Vocabulary:
    subwords: Subwords
    ids: list[int]  # theirs, for each of our pieces. PAD and BOS may share one
    prompt: Prompt | None


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON file. One that is not there counts as empty."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise MtkitError(f"{path} is damaged ({error}). Copy it again.") from None


def read_vocabulary(folder: Path, family: str, config: dict[str, Any]) -> Vocabulary:
    models = _sentencepiece_models(folder, family)
    names = _names(folder, family, models)
    if max(names) >= config["vocab_size"]:
        raise MtkitError(f"The tokenizer in {folder} does not fit its config.json. Copy it again.")
    index = {name: number for number, name in names.items()}
    pad, start, eos = (config[f"{x}_token_id"] for x in ("pad", "decoder_start", "eos"))
    # fairseq's models start from EOS, and have a BOS that nothing uses.
    special = [pad, index["<unk>"], index.get("<s>", pad) if start == eos else start, eos]
    rest = sorted(set(range(config["vocab_size"])) - set(special))
    ordinary = [names.get(number, "") for number in rest]

    languages = {}
    if family in ("m2m_100", "mbart"):
        matches = filter(None, map(_LANGUAGE_TOKEN.fullmatch, ordinary))
        languages = {each[1] or each[2]: each[0] for each in matches}
        if not languages:
            raise MtkitError(f"The tokenizer in {folder} names no languages. Copy all its files.")
    controls = {
        *languages.values(),
        *(x for x in ordinary if re.fullmatch("<mask>|<extra_id_.*", x)),
    }
    subwords = Subwords(*(renumbered(model, ordinary, controls) for model in models))
    if languages:
        prompt = Prompt(
            source="{source}", target="{target}", names=languages, directions=(f"{ANY}-{ANY}",)
        )
        return Vocabulary(subwords, [*special, *rest], prompt)
    return Vocabulary(
        subwords, [*special, *rest], _t5_prompt(config, ordinary) if family == "t5" else None
    )


def _t5_prompt(config: dict[str, Any], names: list[str]) -> Prompt:
    codes = [code[1] for name in names if (code := re.fullmatch(r"<2([a-z]{2,3}(_\w+)?)>", name))]
    if codes:  # MADLAD-400
        return Prompt(
            source="<2{target}>", names={x: x for x in codes}, directions=(f"{ANY}-{ANY}",)
        )
    known, directions = dict(_T5_LANGUAGES), []
    for task, settings in (config.get("task_specific_params") or {}).items():
        pair = re.fullmatch(r"translation_(\w+)_to_(\w+)", task)
        words = re.fullmatch(r"translate (\w+) to (\w+): ", settings.get("prefix", ""))
        if pair and words:
            known |= dict(zip(pair.groups(), words.groups(), strict=True))
            directions.append("-".join(pair.groups()))
    return Prompt(
        source="translate {source} to {target}:", names=known, directions=tuple(directions)
    )


def _sentencepiece_models(folder: Path, family: str) -> list[bytes]:
    files = {"marian": ["source.spm", "target.spm"], "t5": ["spiece.model"]}
    paths = [folder / name for name in files.get(family, ["sentencepiece.bpe.model"])]
    if family != "marian" and not paths[0].exists() and (folder / "tokenizer.json").exists():
        return [_from_tokenizer_json(read_json(folder / "tokenizer.json"))]
    return [path.read_bytes() for path in paths]


def _names(folder: Path, family: str, models: list[bytes]) -> dict[int, str]:
    """List the pieces in the order of transformers' ids."""
    pieces = [[each.piece for each in parse(model).pieces] for model in models]
    whole = read_json(folder / "tokenizer.json")
    if (folder / "vocab.json").exists() or family == "marian":
        index = dict(json.loads((folder / "vocab.json").read_bytes()))
        if any(sum(x in index for x in side) < _LEAST_SHARED * len(side) for side in pieces):
            raise MtkitError(
                f"{folder / 'vocab.json'} does not fit the SentencePiece model beside it. "
                "Copy both from the same model."
            )
        names = {number: name for name, number in index.items()}
    elif whole:
        names = dict(enumerate(_vocabulary_of(whole)))
    elif family == "t5":
        names = dict(enumerate(pieces[0]))
    else:  # fairseq has four control pieces where SentencePiece has three
        names = dict(enumerate([*_FAIRSEQ_CONTROLS, *pieces[0][3:]]))
    if family in ("marian", "t5"):
        return names

    settings = read_json(folder / "special_tokens_map.json") | read_json(
        folder / "tokenizer_config.json"
    )
    added = {int(key): x["content"] for key, x in settings.get("added_tokens_decoder", {}).items()}
    added |= {x["id"]: x["content"] for x in whole.get("added_tokens", ())}
    if not any(map(_LANGUAGE_TOKEN.fullmatch, added.values())):  # then they follow the pieces
        listed = settings.get("additional_special_tokens") or settings.get("extra_special_tokens")
        if not listed and settings.get("language_codes") == "m2m100":
            listed = [f"__{code}__" for code in _M2M_LANGUAGES.split()]
        added |= dict(enumerate(listed or (), len(names)))
    return added | names


def _vocabulary_of(whole: dict[str, Any]) -> list[str]:
    vocabulary = whole["model"]["vocab"]
    return (
        sorted(vocabulary, key=vocabulary.__getitem__)
        if isinstance(vocabulary, dict)
        else [x for x, _ in vocabulary]
    )


def _from_tokenizer_json(whole: dict[str, Any]) -> bytes:
    """transformers 5 saves no SentencePiece model. BPE's pieces are in their merges' order."""
    proto, model = parse(b""), whole["model"]
    is_bpe = model["type"] == "BPE"
    proto.trainer_spec.model_type = proto.trainer_spec.BPE if is_bpe else proto.trainer_spec.UNIGRAM
    for rank, name in enumerate(_vocabulary_of(whole)):
        kind = proto.SentencePiece.NORMAL
        if model.get("byte_fallback") and re.fullmatch("<0x..>", name):
            kind = proto.SentencePiece.BYTE
        proto.pieces.add(piece=name, score=-rank if is_bpe else model["vocab"][rank][1], type=kind)
    normalizer = whole.get("normalizer") or {}
    for step in normalizer.get("normalizers", [normalizer]):
        if step.get("precompiled_charsmap"):
            proto.normalizer_spec.precompiled_charsmap = base64.b64decode(
                step["precompiled_charsmap"]
            )
    return bytes(proto.SerializeToString())
