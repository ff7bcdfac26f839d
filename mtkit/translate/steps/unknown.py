"""Find what each UNK of a translation stands for, where a published vocabulary lacks characters."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import pairwise

from mtkit.text.languages import base_language
from mtkit.text.subwords import UNK, Subwords
from mtkit.translate.steps.segment import Sentence

Score = Callable[[Sequence[str]], list[float]]  # from translations to their log-probabilities
_GAP = "\ue001"
# Letters that T5's languages need, but that are rare enough to be missing from a vocabulary.
_RARE_LETTERS = {"de": "ÄÖÜ", "fr": "ÀÂÇÈÉÊÎÔœëï", "ro": "ĂÂÎȘȚ"}
_EMPTY_COST = 10.0  # in log P: a gap stays empty only if that is far likelier than any letter


def unknown_in(sentence: Sentence) -> list[str]:
    """The text of each UNK among a sentence's pieces."""
    spans = zip(sentence.pieces, pairwise([0, *sentence.piece_ends()]), strict=False)
    return [sentence.text[start:end].strip() for piece, (start, end) in spans if piece == UNK]


def fill_unknown(
    subwords: Subwords, pieces: Sequence[int], sentence: Sentence, language: str, score: Score
) -> list[str]:
    """Take each UNK's text from the source, or else ask the model. One that is lost becomes ""."""
    count, source, unknown = pieces.count(UNK), sentence.text, unknown_in(sentence)
    parts = subwords.decode(pieces, _GAP * count).split(_GAP)
    gaps = [(before[-2:], after[:2]) for before, after in pairwise(parts[: count + 1])]
    fills, unused = [""] * count, list(unknown)

    def fill(fits: Callable[[str, str, str], object], texts: Sequence[str] = ()) -> None:
        for index, (before, after) in enumerate(gaps):
            fitting = (x for x in texts or [*unused, *unknown] if fits(before, x, after))
            if not fills[index] and (text := next(fitting, "")):
                fills[index] = text
                if text in unused:
                    unused.remove(text)

    def is_alike(before: str, text: str, after: str) -> bool:
        """A letter does not move to another word, and a sign that stood alone starts none."""
        if text.isalpha():
            return text in unused and not (before[-1:].isalpha() or after[:1].isalpha())
        starts_word = re.search(rf"{re.escape(text)}[^\W\d]", source)
        is_free = text in unused or len(set(unknown)) == 1
        return is_free and (bool(starts_word) or not after[:1].islower())

    # First by the characters on both sides of the gap, then on one side, then in order.
    fill(lambda before, text, after: before + text + after in f" {source} ")
    fill(lambda before, text, after: after.isalpha() and text + after in source)
    fill(lambda before, text, after: before.isalpha() and before + text in source)
    # A near match may have steered the model to characters of its own.
    near = f" {sentence.near.entry.target}" if sentence.near else ""
    if foreign := [x for x in sorted(set(near)) if UNK in subwords.encode_target([x])[0]]:
        fill(lambda before, text, after: before + text + after in near, foreign)
        fill(lambda before, text, after: (before or " ") + text in near, foreign)
        fill(lambda before, text, after: text + after in near, foreign)
    fill(is_alike)
    # A model that has got such a letter in fine-tuning may still write UNK for it.
    letters = _RARE_LETTERS.get(base_language(language), "")
    for index, (before, after) in enumerate(gaps):
        fitting = [x for x in letters if x.islower() or not before[-1:].islower()]
        if not (before[-1:].isalpha() or after[:1].isalpha()):
            fitting = [x for x in fitting if x == "À"]  # no other is a word
        if fitting and not fills[index]:
            # The model cannot read an Ö, but it knows whether österreich is a word.
            spellings = [*(_readable(subwords, letter) for letter in fitting), ""]
            trials = ([*fills[:index], x, *fills[index + 1 :]] for x in spellings)
            scores = score([subwords.decode(pieces, trial) for trial in trials])
            scores[-1] -= _EMPTY_COST
            fills[index] = [*fitting, ""][scores.index(max(scores))]
    return fills


def word_with_gap(subwords: Subwords, pieces: Sequence[int], fills: Sequence[str]) -> str:
    """The first word that has lost a character, if any, with _ in the character's place."""
    words = subwords.decode(pieces, [fill or _GAP for fill in fills]).split()
    return next((word for word in words if _GAP in word), "").replace(_GAP, "_")[:40]


def _readable(subwords: Subwords, letter: str) -> str:
    """Spell a letter in lower case, and if need be in ASCII."""
    lower = letter.lower()
    if UNK not in subwords.encode_target([lower])[0]:
        return lower
    return "oe" if lower == "œ" else unicodedata.normalize("NFD", lower)[0]
