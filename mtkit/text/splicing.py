"""New sentences from old ones, for a teacher to translate."""

import random
from collections import defaultdict
from collections.abc import Sequence

_ATTEMPTS = 10  # for each sentence wanted


def spliced(sentences: Sequence[str], count: int, seed: int = 1) -> list[str]:
    """Up to `count` new ones. Each starts as one sentence and ends as another, and passes from the
    first to the second at a word that both have. Most are fluent, though few make sense."""
    words = [sentence.split() for sentence in sentences if sentence.count(" ") > 1]
    places = defaultdict(list)
    for own in words:
        for index in range(1, len(own) - 1):
            places[own[index]].append((own, index))
    rng, longest, known = random.Random(seed), max(map(len, words), default=0), set(sentences)
    found: dict[str, None] = {}
    for _ in range(_ATTEMPTS * count * bool(words)):
        first = rng.choice(words)
        cut = rng.randrange(1, len(first) - 1)
        second, index = rng.choice(places[first[cut]])
        new = first[:cut] + second[index:]
        if len(new) <= longest and (sentence := " ".join(new)) not in known:
            found[sentence] = None
        if len(found) == count:
            break
    return list(found)
