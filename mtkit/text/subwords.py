"""Joint byte-pair encoding on SentencePiece, set up so that any text survives the round trip."""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import sentencepiece

from mtkit.text.lines import normalize
from mtkit.util.errors import MtkitError

SUBWORDS_FILE = "subwords.model"
TARGET_SUBWORDS_FILE = "target-subwords.model"
PAD, UNK, BOS, EOS = range(4)

# SentencePiece writes a space as U+2581, and so would lose a real one. It travels as U+001F,
# which counts as white space and therefore never occurs in normalised text.
_SPACE_MARK, _STAND_IN = "\u2581", "\x1f"
_NOTHING = "<pad>"  # a control piece, which is decoded as no text
_WITH_OFFSETS = "offset_mapping"
_WORTH_A_BATCH = 16  # texts; SentencePiece starts a thread for each batch
_LANGUAGE_TAG = re.compile(r">>\w+<<")  # tells a multilingual OPUS-MT model which to write


@dataclass(frozen=True)
class Subwords:
    model: bytes
    # An imported model may cut target text another way. Both number the pieces alike.
    target_model: bytes | None = None

    @classmethod
    def read(cls, folder: Path) -> "Subwords":
        target = folder / TARGET_SUBWORDS_FILE
        model = (folder / SUBWORDS_FILE).read_bytes()
        return cls(model, target.read_bytes() if target.exists() else None)

    def write(self, folder: Path) -> None:
        (folder / SUBWORDS_FILE).write_bytes(self.model)
        if self.target_model:
            (folder / TARGET_SUBWORDS_FILE).write_bytes(self.target_model)

    @cached_property
    def _processor(self) -> Any:
        return sentencepiece.SentencePieceProcessor(model_proto=self.model)

    @cached_property
    def _target_processor(self) -> Any:
        return Subwords(self.target_model)._processor if self.target_model else self._processor

    def __len__(self) -> int:
        return len(self._processor)

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        """The pieces of normalised texts, without BOS or EOS."""
        return _encode(self._processor, texts)

    def encode_target(self, texts: Iterable[str]) -> list[list[int]]:
        return _encode(self._target_processor, texts)

    def encoded_ends(self, text: str, is_target: bool = False) -> list[int]:
        """The offset in a normalised text at which each of its pieces ends."""
        processor = self._target_processor if is_target else self._processor
        encoded = processor.encode(text.replace(_SPACE_MARK, _STAND_IN), return_type=_WITH_OFFSETS)
        return [end for _, end in encoded["offsets"]]

    @cached_property
    def has_bytes(self) -> bool:
        """Whether it can spell any character, and so never needs UNK."""
        return bool(self._target_processor.is_byte(self._target_processor.piece_to_id("<0x41>")))

    @property
    def constraint(self) -> Callable[..., Callable[..., None]] | None:
        """If the outputs have a grammar, this builds the rule that makes search obey it."""
        return None

    def names(self, pieces: Iterable[int]) -> list[str]:
        """Spell pieces as SentencePiece does, with U+2581 for a space."""
        return [self._processor.id_to_piece(piece) for piece in pieces]

    def pieces_named(self, names: Iterable[str]) -> list[int]:
        """The pieces with these names, where the vocabulary has them."""
        return [piece for piece in map(self._processor.piece_to_id, names) if piece != UNK]

    def control(self, name: str) -> list[int]:
        """The piece of that name, if it is one that no text spells, such as a language's token."""
        piece, processor = self._processor.piece_to_id(name), self._processor
        return [piece] if processor.is_control(piece) or processor.is_unused(piece) else []

    def normalized(self, text: str) -> str:
        """The text as SentencePiece rewrites it before it cuts it into pieces."""
        return str(self._processor.normalize(text))

    def decode(self, pieces: Sequence[int], unknown: Iterable[str] = ()) -> str:
        """One line of normalised text, even if byte pieces spell a line break.

        Each UNK becomes the next of `unknown`, or nothing.
        """
        return _as_line(self._target_processor.decode(self._filled(pieces, unknown)))

    def decoded_ends(self, pieces: Sequence[int], unknown: Iterable[str] = ()) -> list[int]:
        """The offset in that text at which each piece ends."""
        filled = self._filled(pieces, unknown)
        decoded = self._target_processor.decode(filled, return_type=_WITH_OFFSETS)
        raw, ends = decoded["text"], [end for _, end in decoded["offsets"]]
        return ends if _as_line(raw) == raw else [len(_as_line(raw[:end])) for end in ends]

    def _filled(self, pieces: Sequence[int], unknown: Iterable[str]) -> list[int] | list[str]:
        if UNK not in pieces:
            return list(pieces)
        fills, names = iter(unknown), self.names(pieces)
        return [
            next(fills, "") or _NOTHING if piece == UNK else name
            for piece, name in zip(pieces, names, strict=True)
        ]

    def starts_word(self, piece: int) -> bool:
        return str(self._processor.id_to_piece(piece)).startswith(_SPACE_MARK)

    def is_language_tag(self, piece: int) -> bool:
        return bool(_LANGUAGE_TAG.fullmatch(self._processor.id_to_piece(piece)))

    def halves(self) -> dict[int, tuple[int, int]]:
        """The two pieces that each longer piece was merged from."""
        processor = self._processor
        ordinary = (
            piece
            for piece in range(EOS + 1, len(self))
            if not (
                processor.is_byte(piece)
                or processor.is_unused(piece)
                or processor.is_control(piece)
            )
        )
        pieces = {processor.id_to_piece(piece): piece for piece in ordinary}
        # Pieces are numbered in the order of their merges, but characters come last.
        age = {name: piece if len(name) > 1 else 0 for name, piece in pieces.items()}
        halves = {}
        for name, piece in pieces.items():
            cuts = [(name[:cut], name[cut:]) for cut in range(1, len(name))]
            if known := [cut for cut in cuts if cut[0] in pieces and cut[1] in pieces]:
                left, right = min(known, key=lambda cut: max(age[cut[0]], age[cut[1]]))
                halves[piece] = pieces[left], pieces[right]
        return halves

    def blank_pieces(self) -> list[int]:
        """The pieces that show nothing: the lone space, and bytes such as LF."""
        names = [_SPACE_MARK, *(f"<0x{byte:02X}>" for byte in range(0x21))]
        return [piece for piece in self.pieces_named(names) if not self.decode([piece])]


def _as_line(decoded: str) -> str:
    return normalize(decoded.replace(_STAND_IN, _SPACE_MARK).replace("\0", " "))


def _encode(processor: Any, texts: Iterable[str]) -> list[list[int]]:
    escaped = [text.replace(_SPACE_MARK, _STAND_IN) for text in texts]
    pieces: list[list[int]]
    if len(escaped) < _WORTH_A_BATCH:
        pieces = [processor.encode(text) for text in escaped]
    else:
        pieces = processor.encode(escaped, num_threads=1)
    for index, text in enumerate(escaped):
        tag = text.startswith(">>") and _LANGUAGE_TAG.match(text)
        if tag and (piece := processor.piece_to_id(tag[0])) != UNK:
            pieces[index] = [piece, *processor.encode(text[tag.end() :])]
    return pieces


def learn_subwords(texts: Iterable[str], size: int, words: Sequence[str] = ()) -> bytes:
    """A model of at most `size` pieces: fewer if the text does not hold that many.

    Each of `words` is one piece. They follow the control pieces, in their order.
    """
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(text.replace(_SPACE_MARK, _STAND_IN) for text in texts),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(size, EOS + 1),
            hard_vocab_limit=False,
            normalization_rule_name="identity",  # the default, NFKC, rewrites m² and ™
            user_defined_symbols=[_SPACE_MARK + word for word in words],
            byte_fallback=True,
            character_coverage=0.9999,  # rarer characters are spelt in bytes
            max_sentence_length=1 << 16,
            pad_id=PAD,
            unk_id=UNK,
            bos_id=BOS,
            eos_id=EOS,
            num_threads=4,  # it is stored in the model, which must not vary with the machine
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if least := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
            raise MtkitError(
                f"A vocabulary of {size:,} pieces cannot hold this text's characters. "
                f"Use --vocab-size {least[1]} or more."
            ) from None
        raise MtkitError(f"SentencePiece could not learn from this text: {error}") from None
    return model.getvalue()
