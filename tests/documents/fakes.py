"""Stand-ins for the translator, which keep to its contract, and for Word."""

import io
import zipfile

from mtkit.formats.documents.formats import open_document


def translate(text, name, translator=None, languages=("en", "de"), **options):
    """By default, in capitals."""
    document = open_document(text.encode(), name, languages, **options)
    return document.render([(translator or upper)(x.markup) for x in document.units]).decode()


def units(text, name, languages=("en", "de"), **options):
    """Each unit as a string, with a tag shown by its kind."""
    content = text if isinstance(text, bytes) else text.encode()
    signs = {"open": "‹", "close": "›", "word": "□", "space": "¶", "mark": "·"}
    return [
        "".join(x if isinstance(x, str) else signs[x.kind] for x in unit.markup)
        for unit in open_document(content, name, languages, **options).units
    ]


def upper(markup):
    return [part.upper() if isinstance(part, str) else part for part in markup]


def saying(text):
    """Every string becomes `text`."""
    return lambda markup: [text if isinstance(part, str) else part for part in markup]


def reverse(markup):
    """The parts in the opposite order, with each pair still around its own content."""
    levels = [[]]
    for part in markup:
        kind = getattr(part, "kind", "text")
        if kind == "open":
            levels.append([part])
        elif kind == "close":
            start, *inside = levels.pop()
            levels[-1].append([start, *(x for each in reversed(inside) for x in each), part])
        else:
            levels[-1].append([part])
    (top,) = levels
    return [part for each in reversed(top) for part in each]


def docx(body, **others):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in {"document": body, **others}.items():
            archive.writestr(f"word/{name}.xml", f'<w:root xmlns:w="w">{xml}</w:root>')
    return output.getvalue()
