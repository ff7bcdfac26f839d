"""A dataset's subwords: learned from its text, or borrowed from a model and fitted to it."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import regex
from pydantic import BaseModel

from mtkit.config.prompt import TAG, Direction, Prompt
from mtkit.data.cleaning import PairTable, split_pairs
from mtkit.data.description import Description
from mtkit.data.diagnostics import Problem
from mtkit.parsing.subwords import ParserSubwords, read_subwords
from mtkit.parsing.treebank import learn_parser_subwords
from mtkit.store.model import CONFIG_FILE, ModelSpec, TrainedOn
from mtkit.store.prepared import META_FILE, read_meta
from mtkit.text import pieces
from mtkit.text.languages import likeliest_language, space_of
from mtkit.text.subwords import SUBWORDS_FILE, Subwords, learn_subwords
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.processes import in_subprocess

log = logging.getLogger(__name__)

LINEAGE_FILE = "lineage.json"
SAMPLE_PAIRS = 400_000
_FIT_PAIRS = 2000  # enough to judge how a vocabulary fits
_EXTENSION_PAIRS = 50_000
_SIGN = regex.compile(r"[\p{P}\p{S}]")
_LEAST_SIZE = 8000  # fewer pieces gained nothing on 30,000 pairs
_SMALL = 2000  # pieces; so small a vocabulary cuts any text finely
_LEAST_CHARACTERS = 2.2  # in a piece, for a language with spaces


@dataclass(frozen=True)
class Borrowed:
    """What `--vocab-from` names, and how to change it."""

    subwords: Subwords
    prompt: Prompt | None = None
    tuned_on: Sequence[TrainedOn] = ()  # the corpora of that model's fine-tuning
    trim: bool = False
    extend: int = 0

    @classmethod
    def read(cls, folder: Path) -> "Borrowed":
        """Read the subwords of a model or of a prepared folder."""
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

    def check_fits(self, description: Description) -> None:
        if isinstance(self.subwords, ParserSubwords) != description.is_treebank:
            raise MtkitError(
                "A parser and a translation model share no subwords. Check --vocab-from."
            )


class Lineage(BaseModel):
    """What the prepared folder says of its subwords."""

    prompt: Prompt | None = None
    derived_from: str | None = None
    related: dict[str, str] = {}


def subwords_hash(subwords: Subwords) -> str:
    return hashlib.sha256(subwords.model + (subwords.target_model or b"")).hexdigest()


def make_vocabulary(
    description: Description, tables: Sequence[PairTable], borrowed: Borrowed | None
) -> tuple[Subwords, Lineage]:
    """Learn or borrow the subwords for these tables, of which each direction has one."""
    pairs = [part.languages for part in description.parts()]
    earlier = borrowed.prompt if borrowed else None
    if len(pairs) > 1 and not (earlier and earlier.source):
        earlier = Prompt(source=TAG)
    prompt, directions = earlier.extended(pairs) if earlier else (None, [])
    words = [word for each in directions if prompt for word in chain(*prompt.words(each))]
    tokens = list(dict.fromkeys(words)) if prompt and prompt.uses_tokens else []
    if not borrowed:
        size = description.vocab_size or _suitable_size(tables)
        learned = _learn_from(tables, size - len(tokens))
        subwords = pieces.edited(learned, controls=tokens) if tokens else learned
        return subwords, Lineage(prompt=prompt)

    subwords, by_language = borrowed.subwords, _by_language(tables, _EXTENSION_PAIRS)
    if not subwords.has_bytes:
        subwords = pieces.with_characters(subwords, list(_to_be_spelt(tables)))
    if borrowed.extend:
        poor = [x for x, lines in by_language.items() if _fault(subwords, x, lines)]
        poor = poor or list(by_language)
        poor_lines = [line for language in poor for line in by_language[language]]
        other_lines = [line for x, lines in by_language.items() if x not in poor for line in lines]
        with progress.track(f"Learning {borrowed.extend:,} more subwords"):
            subwords = pieces.extended(subwords, poor_lines, other_lines, borrowed.extend)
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
            blocks = (chain([table.valid], table.blocks(table.kept())) for table in tables)
            for sources, targets in map(split_pairs, chain(*blocks)):
                used.update(chain(*subwords.encode(sources), *subwords.encode_target(targets)))
        subwords = pieces.trimmed(subwords, used)
        prompt = prompt and prompt.only(directions)
    origin = None if subwords == borrowed.subwords else subwords_hash(borrowed.subwords)
    return subwords, Lineage(prompt=prompt, derived_from=origin, related=related)


def borrowing_problems(
    tables: Sequence[PairTable], subwords: Subwords, borrowed: Borrowed
) -> Iterator[Problem]:
    for language, lines in _by_language(tables, _FIT_PAIRS).items():
        if not isinstance(subwords, ParserSubwords) and (
            fault := _fault(subwords, language, lines)
        ):
            yield Problem(
                "vocabulary",
                f"The vocabulary fits the text in {language} badly: {fault}. "
                "Add --extend-vocab 4000 --trim-vocab, for pieces that suit it.",
            )
    share = max(table.held_out_share for table in tables)
    if any(corpus.held_out < share for corpus in borrowed.tuned_on):
        yield Problem(
            "tuned_before",
            "That model was fine-tuned before. If this text shares pairs with what it saw then, "
            "the validation set may hold some, and its score be too high. "
            "Give --valid, of new text.",
        )


def _fault(subwords: Subwords, language: str, lines: Sequence[str]) -> str | None:
    lines = lines[:: len(lines) // _FIT_PAIRS + 1]
    encoded = list(chain(*subwords.encode(lines)))
    length = sum(map(len, lines)) / max(len(encoded), 1)
    if len(subwords) > _SMALL and length < (_LEAST_CHARACTERS if space_of(language) else 0.7):
        return f"a piece has only {length:.1f} characters"
    return None


def _to_be_spelt(tables: Sequence[PairTable]) -> Iterator[str]:
    """Yield a sample of the text, without the signs that a translation only copies.

    For those, a model writes UNK, which is then filled from the source. A piece of their own would
    learn to stand wherever UNK does, even for a letter.
    """
    for table in tables:
        for source, target in zip(*split_pairs(table.sample(_EXTENSION_PAIRS)), strict=True):
            copied = dict.fromkeys(map(ord, _SIGN.findall(source)), " ")
            yield f"{source} {target}".translate(copied)


def _by_language(tables: Sequence[PairTable], count: int) -> dict[str, list[str]]:
    """Draw `count` pairs of each direction, and sort their sides by language."""
    texts: dict[str, list[str]] = {}
    for table in tables:
        sides = split_pairs(table.sample(count))
        for language, lines in zip(table.description.languages, sides, strict=True):
            texts.setdefault(language, []).extend(lines)
    return texts


def _related(
    earlier: Prompt,
    prompt: Prompt,
    directions: Sequence[Direction],
    pairs: Sequence[tuple[str, str]],
    by_language: dict[str, list[str]],
) -> Iterator[tuple[str, str]]:
    """Pair each new language's token with that of the known language that looks most like it."""
    for code, language in zip(chain(*directions), chain(*pairs), strict=True):
        if prompt.uses_tokens and code in prompt.names and code not in earlier.names:
            near = likeliest_language(" ".join(by_language[language][:200]), earlier.names)
            if near:
                tokens = (prompt.words(Direction(x, x))[0][0] for x in (code, near))
                yield next(tokens), next(tokens)


def _suitable_size(tables: Sequence[PairTable]) -> int:
    """More text can teach more pieces, and a script with many characters needs room for them."""
    size = sum(int(table.records["bytes"][table.kept()].sum()) for table in tables)
    characters = {c for lines in _by_language(tables, 10_000).values() for c in "".join(lines)}
    return max(_LEAST_SIZE, int(round(size**0.5 + len(characters), -3)))


def _learn_from(tables: Sequence[PairTable], size: int) -> Subwords:
    learn = partial(_learn, tables, size)
    is_large = sum(len(table.kept()) for table in tables) > SAMPLE_PAIRS / 4
    with progress.track(f"Learning {size:,} subwords"):
        subwords = Subwords(in_subprocess(learn) if is_large else learn())
    if len(subwords) < size and tables[0].description.vocab_size:
        log.warning("The text holds only %s pieces, not %s.", f"{len(subwords):,}", f"{size:,}")
    return subwords


def _learn(tables: Sequence[PairTable], size: int) -> bytes:
    lines = chain(*(table.sample(SAMPLE_PAIRS // len(tables)) for table in tables))
    pairs = (line[:-1].decode().partition("\t")[::2] for line in lines)
    if tables[0].description.is_treebank:
        return learn_parser_subwords(pairs, size)
    return learn_subwords(chain.from_iterable(pairs), size)
