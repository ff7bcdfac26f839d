"""A dataset's subwords: learned from its text, or borrowed from a model and fitted to it."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from pydantic import BaseModel

from mtkit.config.prompt import TAG, Direction, Prompt
from mtkit.data.clean_text import CleanText
from mtkit.data.cleaning import split_pairs
from mtkit.data.description import Description
from mtkit.data.kinds import ParallelText, kind_of
from mtkit.parsing.subwords import read_subwords
from mtkit.store.model import CONFIG_FILE, ModelSpec
from mtkit.store.prepared import META_FILE, Share, read_meta
from mtkit.text import pieces
from mtkit.text.languages import likeliest_language, space_of
from mtkit.text.subwords import SUBWORDS_FILE, UNK, Subwords
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.processes import in_subprocess

log = logging.getLogger(__name__)

LINEAGE_FILE = "lineage.json"
SAMPLE_PAIRS = 400_000
_FIT_PAIRS = 2000  # enough to judge how a vocabulary fits
_EXTENSION_PAIRS = 50_000
_SMALL = 2000  # pieces; so small a vocabulary cuts any text finely
_MOST_UNKNOWN = 0.002  # of the pieces
_LEAST_CHARACTERS = 2.2  # in a piece, for a language with spaces


@dataclass(frozen=True)
class Borrowed:
    """What `--vocab-from` names, and how to change it."""

    subwords: Subwords
    prompt: Prompt | None = None
    tuned_on: Sequence[Share] = ()  # the corpora of that model's fine-tuning
    trim: bool = False
    extend: int = 0

    @classmethod
    def read(cls, folder: Path) -> "Borrowed":
        """From a model's or a prepared folder."""
        if (folder / CONFIG_FILE).exists():
            model = ModelSpec.read(folder)
            origin = model.config.origin
            return cls(model.subwords, model.config.prompt, origin.corpora[origin.first_stage :])
        try:
            if len(subwords := read_subwords(folder)):
                return cls(
                    subwords, read_meta(folder).prompt if (folder / META_FILE).exists() else None
                )
        except (OSError, RuntimeError):
            pass
        raise MtkitError(
            f"{folder} has no whole {SUBWORDS_FILE}. Name a model, a run or a prepared folder."
        )


class Lineage(BaseModel):
    """What the prepared folder says of its subwords."""

    prompt: Prompt | None = None
    derived_from: str | None = None
    related: dict[str, str] = {}


def subwords_hash(subwords: Subwords) -> str:
    return hashlib.sha256(subwords.model + (subwords.target_model or b"")).hexdigest()


def make_vocabulary(
    description: Description, texts: Sequence[CleanText], borrowed: Borrowed | None
) -> tuple[Subwords, Lineage]:
    """`texts` has one for each direction."""
    pairs = [part.languages for part in description.parts()]
    earlier = borrowed.prompt if borrowed else None
    if len(pairs) > 1 and not (earlier and earlier.source):
        earlier = Prompt(source=TAG)
    prompt, directions = earlier.extended(pairs) if earlier else (None, [])
    words = [word for each in directions if prompt for word in chain(*prompt.words(each))]
    tokens = list(dict.fromkeys(words)) if prompt and prompt.uses_tokens else []
    if not borrowed:
        learned = _learn_from(texts, description.vocab_size - len(tokens), kind_of(pairs[0]))
        return pieces.edited(learned, controls=tokens) if tokens else learned, Lineage(
            prompt=prompt
        )

    subwords, by_language = borrowed.subwords, _by_language(pairs, texts, _EXTENSION_PAIRS)
    if borrowed.extend:
        poor = [x for x, lines in by_language.items() if _fault(subwords, x, lines)] or list(
            by_language
        )
        lines = (
            [y for x in by_language if (x in poor) == wanted for y in by_language[x]]
            for wanted in (True, False)
        )
        with progress.track(f"Learning {borrowed.extend:,} more subwords"):
            subwords = pieces.extended(subwords, next(lines), next(lines), borrowed.extend)
    new = [token for token in tokens if not subwords.pieces_named([token])]
    related = (
        dict(_related(earlier, prompt, directions, pairs, by_language))
        if earlier and prompt
        else {}
    )
    subwords = pieces.edited(subwords, controls=new) if new else subwords
    if borrowed.trim:
        used = {x for each in directions if prompt for x in chain(*prompt.pieces(subwords, each))}
        with progress.track("Trimming the vocabulary"):
            for sources, targets in chain(*map(_all_text, texts)):
                used.update(chain(*subwords.encode(sources), *subwords.encode_target(targets)))
        subwords = pieces.trimmed(subwords, used)
        prompt = prompt and prompt.only(directions)
    origin = None if subwords == borrowed.subwords else subwords_hash(borrowed.subwords)
    return subwords, Lineage(prompt=prompt, derived_from=origin, related=related)


def fit_warnings(
    description: Description, texts: Sequence[CleanText], subwords: Subwords
) -> Iterator[str]:
    pairs = [part.languages for part in description.parts()]
    for language, lines in _by_language(pairs, texts, _FIT_PAIRS).items():
        if fault := _fault(subwords, language, lines):
            yield (
                f"The vocabulary fits the text in {language} badly: {fault}. "
                "Add --extend-vocab 4000 to learn pieces for it."
            )


def _fault(subwords: Subwords, language: str, lines: Sequence[str]) -> str | None:
    lines = lines[:: len(lines) // _FIT_PAIRS + 1]
    encoded = list(chain(*subwords.encode(lines)))
    if encoded.count(UNK) > _MOST_UNKNOWN * len(encoded):
        unknown = Counter(c for line in lines for c in "".join(subwords.unknown_text(line)))
        return f"it lacks characters such as {' '.join(c for c, _ in unknown.most_common(8))}"
    length = sum(map(len, lines)) / max(len(encoded), 1)
    if len(subwords) > _SMALL and length < (_LEAST_CHARACTERS if space_of(language) else 0.7):
        return f"a piece has only {length:.1f} characters"
    return None


def _by_language(
    pairs: Sequence[tuple[str, str]], texts: Sequence[CleanText], count: int
) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for pair, text in zip(pairs, texts, strict=True):
        for language, lines in zip(pair, split_pairs(text.sample(count)), strict=True):
            found.setdefault(language, []).extend(lines)
    return found


def _related(
    earlier: Prompt,
    prompt: Prompt,
    directions: Sequence[Direction],
    pairs: Sequence[tuple[str, str]],
    by_language: dict[str, list[str]],
) -> Iterator[tuple[str, str]]:
    """Each new language's token, with that of the known language that its text looks most like."""
    for code, language in zip(chain(*directions), chain(*pairs), strict=True):
        if prompt.uses_tokens and code in prompt.names and code not in earlier.names:
            near = likeliest_language(" ".join(by_language[language][:200]), earlier.names)
            if near:
                tokens = (prompt.words(Direction(x, x))[0][0] for x in (code, near))
                yield next(tokens), next(tokens)


def _all_text(text: CleanText) -> Iterator[tuple[list[str], list[str]]]:
    yield split_pairs(text.valid)
    for corpus in range(len(text.corpora)):
        yield from (split_pairs(block.text) for block in text.blocks(corpus))


def _learn_from(texts: Sequence[CleanText], size: int, kind: ParallelText) -> Subwords:
    learn, is_large = (
        partial(_learn, texts, size, kind),
        sum(x.kept for x in texts) > SAMPLE_PAIRS / 4,
    )
    with progress.track(f"Learning {size:,} subwords"):
        subwords = Subwords(in_subprocess(learn) if is_large else learn())
    if len(subwords) < size:
        log.warning("The text holds only %s pieces, not %s.", f"{len(subwords):,}", f"{size:,}")
    return subwords


def _learn(texts: Sequence[CleanText], size: int, kind: ParallelText) -> bytes:
    lines: Iterable[bytes] = chain(*(text.sample(SAMPLE_PAIRS // len(texts)) for text in texts))
    pairs = (split_pairs([line]) for line in lines)
    return kind.learn_subwords(((source, target) for (source,), (target,) in pairs), size)
