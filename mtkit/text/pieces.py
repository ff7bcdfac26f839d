"""Edit a vocabulary: renumber, trim and extend SentencePiece models."""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import import_module
from itertools import islice, pairwise
from typing import Any

import regex

from mtkit.text.subwords import BOS, EOS, PAD, UNK, Subwords

CONTROL_NAMES = ("<pad>", "<unk>", "<s>", "</s>")
_ROUNDS, _LEAST_COUNT = 25, 3
_LONGEST = 16  # characters, as in SentencePiece


def parse(model: bytes) -> Any:
    proto = import_module("sentencepiece.sentencepiece_model_pb2").ModelProto()
    proto.ParseFromString(model)
    return proto


def renumbered(
    model: bytes,
    names: Sequence[str],
    controls: Collection[str] = (),
    added: Mapping[str, float] = {},
) -> bytes:
    """A model that cuts text as `model` does, into our control pieces and then `names`.

    `controls` are pieces that no text spells. `added` are new ones, with their scores. Any other
    that the model lacks only holds its place, unless it is one character.
    """
    proto = parse(model)
    kinds, own = proto.SentencePiece, {each.piece: (each.score, each.type) for each in proto.pieces}
    lowest = min(score for score, _ in own.values()) - 1
    has_bytes = sum(own.get(name, (0, 0))[1] == kinds.BYTE for name in names) == 256
    del proto.pieces[:]
    for name in CONTROL_NAMES:
        proto.pieces.add(piece=name, type=kinds.UNKNOWN if name == "<unk>" else kinds.CONTROL)
    seen = set(CONTROL_NAMES)
    for index, name in enumerate(names):
        score, kind = own.get(name, (lowest, kinds.NORMAL if len(name) == 1 else kinds.UNUSED))
        if name in added:
            score, kind = added[name], kinds.NORMAL
        if not name or name in seen or "\0" in name or (kind == kinds.BYTE and not has_bytes):
            name, kind = f"<unused {index}>", kinds.CONTROL
        proto.pieces.add(piece=name, score=score, type=kinds.CONTROL if name in controls else kind)
        seen.add(name)
    spec = proto.trainer_spec
    spec.pad_id, spec.unk_id, spec.bos_id, spec.eos_id = PAD, UNK, BOS, EOS
    spec.pad_piece, spec.unk_piece, spec.bos_piece, spec.eos_piece = CONTROL_NAMES
    spec.vocab_size, spec.byte_fallback = len(proto.pieces), has_bytes
    proto.DiscardUnknownFields()
    return bytes(proto.SerializeToString())


def edited(
    subwords: Subwords,
    kept: Iterable[int] | None = None,
    controls: Sequence[str] = (),
    added: Mapping[str, float] = {},
) -> Subwords:
    """With only the `kept` pieces, and then the new ones."""
    old = subwords.names(sorted(x for x in kept or range(len(subwords)) if x > EOS))
    names = list(dict.fromkeys([*old, *controls, *added]))
    source, target = (
        x and renumbered(x, names, controls, added) for x in (subwords.model, subwords.target_model)
    )
    assert source
    return Subwords(source, target)


def trimmed(subwords: Subwords, used: set[int]) -> Subwords:
    """Keep the used pieces and those inside them, so that BPE still reaches them. Bytes and the
    characters of the same scripts stay too, so that any text in those languages can be spelt."""
    names = subwords.names(range(len(subwords)))
    parts = {
        name[start:stop]
        for name in (names[piece] for piece in used)
        for start in range(len(name))
        for stop in range(start + 1, len(name) + 1)
    }
    scripts = {_script(part) for part in parts if len(part) == 1}
    return edited(
        subwords,
        [
            piece
            for piece, name in enumerate(names)
            if name in parts
            or regex.fullmatch("<0x..>", name)
            or (len(name) == 1 and _script(name) in scripts)
        ],
    )


def with_characters(subwords: Subwords, texts: Sequence[str], most: int | None = None) -> Subwords:
    """Add each character that is missing, if the texts have it often enough to learn it."""
    counts = Counter(subwords.normalized(" ".join(texts)))
    frequent = ((c, n) for c, n in counts.most_common() if n >= _LEAST_COUNT)
    if missing := dict(islice((x for x in frequent if not subwords.pieces_named(x[:1])), most)):
        return edited(subwords, added=_scored(subwords, missing, counts.total()))
    return subwords


def _scored(subwords: Subwords, frequencies: Mapping[str, int], total: int) -> dict[str, float]:
    """BPE merges in the order of the scores, and a unigram model's are log-probabilities."""
    proto = parse(subwords.model)
    if proto.trainer_spec.model_type != proto.trainer_spec.BPE:
        return {name: math.log(frequency / total) for name, frequency in frequencies.items()}
    lowest = min(each.score for each in proto.pieces)
    return {name: lowest - rank for rank, name in enumerate(frequencies, 1)}


def extended(
    subwords: Subwords, texts: Sequence[str], others: Sequence[str], count: int
) -> Subwords:
    """Learn up to `count` pieces from `texts`: the characters that it spells in bytes, and then
    BPE's next merges.

    No new piece is one that `others` would use, so the languages that fit keep their pieces.
    """
    words = Counter(word for text in texts for word in text.split())
    foreign = " ".join(f"▁{word}" for word in {word for text in others for word in text.split()})
    avoided = (
        {foreign[i : i + n] for n in range(2, _LONGEST + 1) for i in range(len(foreign))}
        if others
        else set()
    )
    size = len(subwords) + count
    subwords = with_characters(subwords, texts, count) if subwords.has_bytes else subwords
    while len(subwords) < size:
        pairs, total = Counter[str](), 0
        for frequency, pieces in zip(words.values(), subwords.encode_target(words), strict=True):
            total += frequency * len(pieces)
            for left, right in pairwise(subwords.names(pieces)):
                pairs[left + right] += frequency
        fresh = [
            (x, n)
            for x, n in pairs.most_common()
            if n > 1 and _may_join(x) and x not in avoided and not subwords.pieces_named([x])
        ]
        if not fresh:
            break
        best = dict(fresh[: min(-(-count // _ROUNDS), size - len(subwords))])
        subwords = edited(subwords, added=_scored(subwords, best, total))
    return subwords


def _may_join(name: str) -> bool:
    return len(name) <= _LONGEST and bool(regex.fullmatch(r"▁?[\p{L}\p{M}]+", name))


def _script(character: str) -> str:
    """LATIN or CYRILLIC, say. Digits and punctuation count as one script."""
    is_letter = unicodedata.category(character)[0] in "LM"
    return unicodedata.name(character, "?").split()[0] if is_letter else ""
