"""Merge a changed source with the reviewed output of an older one.

The record has a fingerprint of each passage that was written. Those are compared with the output as
it is now, which tells what the reviewer made of each, and with the new source, which tells whether
that still holds. Where both have changed, the source wins.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mtkit.formats.documents.base import Document
from mtkit.formats.documents.passages import Passage
from mtkit.formats.documents.updates.alignment import (
    Hunk,
    output_changes,
    sample_words,
    source_changes,
)
from mtkit.store.record import Fingerprint, digest


@dataclass(eq=False)
class _Review:
    """Some passages and gaps of the record, and what stands in their place now."""

    old: range
    now: list[Passage]
    line: int
    is_edited: bool


class Update:
    """Without an earlier output, it keeps nothing, and so gives a first translation."""

    def __init__(self, document: Document, old: Sequence[Fingerprint]) -> None:
        self._document, self._old, earlier = document, old, document.context.earlier
        self._passages = document.passages()
        self._new = [self._fingerprint(passage, passage.text) for passage in self._passages]
        self._kept: dict[int, _Review] = {}  # by the index of a new passage
        self._origins: dict[int, int] = {}  # each kept one's index in the record, if it has one
        self._added: dict[int, list[Passage]] = {}  # by the reviewer, before a new passage
        self._reviews: list[_Review] = []
        if earlier and document.UPDATES_BY == "name":
            self._match_keys(earlier.passages(as_is=True))
        elif earlier:
            self._reviews = list(self._reviews_in(earlier.passages(as_is=True)))
            self._match_places()
        self._match_moved()
        self.wanted = self._release_shared()  # the units to translate

    def write(self) -> tuple[bytes, list[Fingerprint]]:
        """Give the output and its fingerprints, once the wanted units are translated."""
        in_order = [*self._added.get(0, [])]
        for index, passage in enumerate(self._passages):
            if review := self._kept.get(index):  # the first of a review's passages takes all of it
                passage.kept = [] if self._origins.get(index) in review.old[1:] else review.now
            in_order += [passage, *self._added.get(index + 1, [])]
        fingerprints = list(map(self._new_fingerprint, range(len(self._passages))))
        return self._document.assemble(in_order), fingerprints

    def lost_edits(self) -> list[int]:
        """List the lines of the earlier output whose edits are not kept."""
        kept = set(self._kept.values())
        return sorted({x.line for x in self._reviews if x.is_edited and x not in kept})

    def skipped_fuzzy(self) -> int:
        now = (self._kept[k].now if k in self._kept else [x] for k, x in enumerate(self._passages))
        return sum(passage.fuzzy for each in now for passage in each)

    def _fingerprint(self, passage: Passage, text: str) -> Fingerprint:
        if passage.is_gap:
            return Fingerprint("", "", digest(text), None)
        source = re.sub(r"\s+", " ", passage.source)
        text = re.sub(self._document.UNSEEN, "", text)
        name = passage.name and digest(passage.name)
        return Fingerprint(name, digest(source), digest(text), sample_words(text))

    def _new_fingerprint(self, index: int) -> Fingerprint:
        """A kept passage keeps its old one, so that an edit still shows as an edit."""
        if index in self._origins:
            return self._old[self._origins[index]]._replace(name=self._new[index].name)
        passage = self._passages[index]
        return self._fingerprint(passage, "" if passage.kept else passage())

    def _match_keys(self, found: list[Passage]) -> None:
        """An entry that the record lacks was added by the reviewer, or by msgmerge."""
        places = {x.name: index for index, x in enumerate(self._old)}
        by_name = {}
        for passage in found:
            now = self._fingerprint(passage, passage.text)
            old = range(places[now.name], places[now.name] + 1) if now.name in places else range(0)
            is_edited = not old or self._old[old[0]].text != now.text
            if not passage.is_open:
                by_name[now.name] = _Review(old, [passage], passage.line, is_edited)
        self._reviews = list(by_name.values())
        for index, new in enumerate(self._new):
            review = by_name.get(new.name)
            if review and all(self._old[i].source == new.source for i in review.old):
                self._kept[index] = review
                self._origins |= {index: review.old[0]} if review.old else {}

    def _reviews_in(self, found: list[Passage]) -> Iterator[_Review]:
        """A line that was added to a passage, with no gap but a line break, is part of it."""
        now = [self._fingerprint(passage, passage.text) for passage in found]
        hunks: list[Hunk] = []
        for old, new in output_changes(self._old, now):
            if hunks and self._are_one(hunks[-1], (old, new), found):
                first = hunks.pop()
                old, new = range(first[0].start, old.stop), range(first[1].start, new.stop)
            hunks.append((old, new))
        for old, new in hunks:
            is_edited = [self._old[i].text for i in old] != [now[j].text for j in new]
            line = found[min(new.start, len(found) - 1)].line if found else 1
            yield _Review(old, [found[j] for j in new], line, is_edited)

    def _are_one(self, a: Hunk, b: Hunk, found: list[Passage]) -> bool:
        (old, _), (nothing, added) = (a, b) if a[0] else (b, a)
        is_passage = len(old) == 1 and self._old[old[0]].words is not None
        is_line = all(not found[j].is_gap or found[j].text == "\n" for j in added)
        return is_passage and not nothing and is_line

    def _match_places(self) -> None:
        """Keep each review whose passages and gaps are unchanged and still side by side."""
        places, ends = {}, {-1: 0}  # for an old index: its new one, and the new one after it
        for old, new in source_changes(self._old, self._new):
            ends |= dict.fromkeys(old, new.stop)
            if len(old) == len(new) and _source(self._old[old[0]]) == _source(self._new[new[0]]):
                places[old[0]] = new[0]
        for review in self._reviews:
            indices = [places[i] for i in review.old if i in places]
            if not review.old and self._document.UPDATES_BY == "flow":
                added = [replace(passage, write=passage.text) for passage in review.now]
                self._added.setdefault(ends[review.old.start - 1], []).extend(added)
                review.is_edited = False
            elif indices and len(indices) == len(review.old) == indices[-1] + 1 - indices[0]:
                self._kept |= dict.fromkeys(indices, review)
                self._origins |= zip(indices, review.old, strict=True)

    def _match_moved(self) -> None:
        """A passage that was moved, repeated or given another key keeps its translation too."""
        reviews = {
            self._old[x.old[0]].source: x for x in self._reviews if len(x.old) == 1 and x.now
        }
        for index, new in enumerate(self._new):
            if new.source and index not in self._kept and (review := reviews.get(new.source)):
                self._kept[index], self._origins[index] = review, review.old[0]

    def _release_shared(self) -> list[int]:
        """A sentence over several passages is kept in all of them, or is translated again."""
        while True:
            fresh = (x for index, x in enumerate(self._passages) if index not in self._kept)
            wanted = {unit for passage in fresh for unit in passage.units}
            stale = {x for k, x in self._kept.items() if wanted & set(self._passages[k].units)}
            if not stale:
                return sorted(wanted)
            self._kept = {k: x for k, x in self._kept.items() if x not in stale}
            self._origins = {k: x for k, x in self._origins.items() if k in self._kept}


def _source(fingerprint: Fingerprint) -> str:
    return fingerprint.source or fingerprint.text  # a gap is its own source
