"""Link the words of a translation to those of its source, for `--align`.

Here a word is what spaces separate in the whole line, tags and all.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from mtkit.text.markup import Markup, Tag
from mtkit.translate.steps.annotate import Annotated
from mtkit.translate.steps.project import Word
from mtkit.translate.steps.render import as_markup, rendered
from mtkit.translate.steps.search import Output

Links = tuple[tuple[int, int], ...]  # each is a word of the source and one of the translation
_COPIED, _ATTACHED = 1e6, 1e-6  # the say of a slot, and of a tag that is no word


def word_links(line: Annotated, items: Sequence[Word | Tag | str]) -> Links:
    """Link each word of a projected translation to the word that it comes from most."""
    word_at, word_of_tag = _source_words(line)
    outputs = {id(x.output): x.output for x in items if isinstance(x, Word)}
    shares = {key: dict(_shares_by_word(output, word_at)) for key, output in outputs.items()}
    targets = _numbered(line, rendered(items, line.request.direction.target))
    votes: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for item, numbers in zip(items, targets, strict=True):
        for index, number in enumerate(dict.fromkeys(numbers)):  # a copy may hold spaces
            if not isinstance(item, Word):
                votes[number][word_of_tag.get(item, 0) + index] += _ATTACHED
            elif item.slot:
                votes[number][word_at[item.slot.start] + index] += _COPIED
            else:
                for source, letters in shares[id(item.output)].items():
                    votes[number][source] += letters[item.start : item.end].sum()
    skipped = line.request.skipped_words
    return tuple((skipped + Counter(x).most_common(1)[0][0], number) for number, x in votes.items())


def _source_words(line: Annotated) -> tuple[dict[int, int], dict[str | Tag, int]]:
    """Give the number of the source's word at each annotated offset, and at each item's start."""
    contents = [[x] if isinstance(x, str) else x.content for x in line.groups]
    numbered = _numbered(line, ([item] for content in contents for item in content))
    characters, word_of_item = list[int](), dict[str | Tag, int]()
    for group, content in zip(line.groups, contents, strict=True):
        numbers = [next(numbered) for _ in content]
        word_of_item |= {item: x[0] for item, x in zip(content, numbers, strict=True) if x}
        if isinstance(group, str):
            characters += numbers[0]
        elif group.kind == "word":
            characters += next(filter(None, [*numbers, characters[-1:], [0]]))[:1]
    offsets = (offset for offset, character in enumerate(line.text) if character != " ")
    return dict(zip(offsets, characters, strict=True)), word_of_item


def _numbered(line: Annotated, parts: Iterable[Markup]) -> Iterator[list[int]]:
    """For each part of a line, give the word's number for each character that is no space."""
    number, previous = -1, " "
    for part in parts:
        numbers = []
        spellings = (x if isinstance(x, str) else line.request.write([x]) for x in as_markup(part))
        for character in "".join(spellings):
            if not character.isspace():
                number += previous.isspace()
                numbers.append(number)
            previous = character
        yield numbers


def _shares_by_word(output: Output, word_at: dict[int, int]) -> Iterator[tuple[int, np.ndarray]]:
    """For each word of the source, tell how much each character of the output comes from it."""
    sentence = output.sentence
    offsets = (x for x in range(sentence.start, sentence.end) if x in word_at)
    for number, run in groupby(offsets, word_at.__getitem__):
        word = list(run)
        yield number, output.shares(sentence.offset(word[0]), sentence.offset(word[-1] + 1))
