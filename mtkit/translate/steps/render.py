"""Write a projected translation as markup."""

from collections.abc import Sequence
from itertools import groupby

from mtkit.text.casing import styled
from mtkit.text.markup import Markup, Tag, visible_text
from mtkit.text.placeables import Literal
from mtkit.translate.steps.project import Word


def rendered(items: Sequence[Word | Tag | str], language: str) -> list[Markup]:
    """Give the markup of each item: a slot's content, or a word in the style of its source."""
    parts: list[Markup] = []
    previous = ""
    for item in items:
        if not isinstance(item, Word):
            parts.append([item])
            continue
        follows, previous = "" if item.space else previous, item.text
        text = styled(item.text, item.output.sentence.style, language, follows)
        parts.append([item.space, *item.slot.content] if item.slot else [item.space + text])
    return parts


def as_markup(items: Markup) -> Markup:
    """Turn the placeables back into text, so that only the request's own tags are left."""
    if len(items) == 1 and isinstance(items[0], str):
        return items
    markup: Markup = []
    for is_text, run in groupby(items, lambda item: isinstance(item, str | Literal)):
        parts = list(run)
        markup += [visible_text(parts)] if is_text else parts
    return list(filter(None, markup))
