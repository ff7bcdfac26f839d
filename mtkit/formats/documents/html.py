"""HTML pages, and fragments of HTML and XML."""

import re
from collections.abc import Collection
from html import escape
from html.parser import HTMLParser

from mtkit.formats.documents.base import Document, TextDocument
from mtkit.formats.documents.edits import Template
from mtkit.formats.documents.elements import OTHER, TEXT, Node, TreeBuilder, escape_text, parse_xml
from mtkit.formats.documents.tags import LETTER, Piece, fixed, tag, written
from mtkit.formats.documents.templates import MARKER, Page
from mtkit.text.languages import base_language
from mtkit.text.markup import KEPT_ELEMENTS, MARKED_AS_KEPT, Markup, Tag


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_PHRASES = _names(
    "a abbr acronym b bdi bdo big cite data del dfn em font i ins mark nobr q ruby s small span "
    "strike strong sub sup time u"
)
_RAW_TEXT = ("script", "style", "textarea", "xmp", "iframe", "noembed")
KEPT = KEPT_ELEMENTS | {"pre", *_RAW_TEXT}
_INLINE = _PHRASES | KEPT_ELEMENTS.difference(_RAW_TEXT) | {"br", "img", "input", "wbr", OTHER}
# These, and custom elements, are part of a sentence only if words surround them.
_CONTROLS = _names("a button label output slot picture")
_ICON = re.compile(r"\b(?:icon|symbol)")
# The open elements that a start tag ends, since HTML lets their end tags be left out.
_ENDS = {
    **dict.fromkeys(_names("p div ul ol dl table pre blockquote section form hr"), ("p",)),
    **dict.fromkeys(_names("h1 h2 h3 h4 h5 h6"), ("p",)),
    **dict.fromkeys(("dd", "dt"), ("p", "dd", "dt")),
    **dict.fromkeys(("td", "th"), ("p", "td", "th")),
    "tr": ("p", "td", "th", "tr"),
    "li": ("p", "li"),
    "option": ("option",),
    "a": ("a",),
}
_ATTRIBUTES = _names("alt title placeholder label summary aria-label aria-description")
_META = re.compile(r"(og:|twitter:)?(title|description|keywords)", re.IGNORECASE)

# For HTML inside other text: an element that is kept with its content, or any one tag.
INLINE_HTML = (
    rf"<(?P<kept>{'|'.join(sorted(KEPT_ELEMENTS))}|(?=[^<>]{{0,200}}(?:{MARKED_AS_KEPT}))\w+)\b"
    r"[^<>\0]{0,1000}>[^\0]{0,1000}?</(?P=kept)>|</?\w[\w:.-]*(?:\s[^<>\0]*)?/?>"
)


def inline_tag(raw: str, piece: Piece, closed: Collection[str]) -> Tag:
    """Make the tag for a match of INLINE_HTML. `closed` names the text's end tags."""
    name = re.split(r"[\s/>]", raw.lstrip("</"))[0].lower()
    if name == "br":
        return tag("space", piece)
    if name in _ENDS and name != "a":
        return fixed(piece)
    if raw.startswith("</"):
        return tag("close", piece, name)
    if name in closed and raw.count("<") == 1 and not raw.endswith("/>"):
        return tag("open", piece, name)
    return tag("word", piece, text=re.sub("<[^<>]*>", "", raw))  # as in "cp <file>"


def end_tags(text: str) -> set[str]:
    return set(re.findall(r"</([\w:.-]+)", text.lower()))


class _Parser(HTMLParser):
    """Python's tokenizer, since it tells where each token is. libxml2 and html5lib do not."""

    CDATA_CONTENT_ELEMENTS = _RAW_TEXT  # type: ignore[misc]

    def __init__(self, document: Document, template: Template) -> None:
        super().__init__()
        self.tree, self._line_starts = TreeBuilder(document, template), template.line_starts

    def position(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        for node in reversed(self.tree.open) if tag in _ENDS else ():
            if node.name in _ENDS[tag]:
                self._end_inside(node)
                self.tree.end(self.position())
            elif node.name not in _PHRASES:
                break
        add = self.tree.leaf if tag in _VOID else self.tree.start
        add(self.position(), tag, {name: value or "" for name, value in reversed(attrs)})

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tree.leaf(self.position(), tag, {name: value or "" for name, value in attrs})

    def handle_endtag(self, tag: str) -> None:
        if node := next((x for x in reversed(self.tree.open) if x.name == tag), None):
            self._end_inside(node)
            self.tree.end(self.position())
        else:
            self.tree.leaf(self.position(), "#stray")

    def _end_inside(self, node: Node) -> None:
        while self.tree.open[-1] is not node:
            self.tree.end(self.position())

    def handle_data(self, data: str) -> None:
        self.tree.leaf(self.position(), TEXT)

    def handle_comment(self, data: str) -> None:
        self.tree.leaf(self.position(), OTHER)

    def parse_marked_section(self, i: int, report: int = 1) -> int:
        """Browsers take <![...]> as a comment, where older Pythons may raise."""
        return self.parse_bogus_comment(i)

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def parse_html(document: Document, template: Template) -> Node:
    """Build the tree, up to a tag or comment that is never closed."""
    parser = _Parser(document, template)
    # The space ends a last entity. `close` would take quadratic time on unclosed tags.
    parser.feed(template.text + " ")
    return parser.tree.finish(min(parser.position(), len(template.text)))


class Flow:
    """Reads each stretch of text and inline elements between two blocks as one passage."""

    def __init__(self, document: Document, root: Node) -> None:
        self._document, self._template = document, root.template
        self._passage: Markup = []
        self._start = 0
        self._source_languages = {"", base_language(document.languages[0])}
        self._read(root, is_kept=False)
        self._flush(root.inner_end, root.inner_end)

    def _read(self, parent: Node, is_kept: bool, is_in_sentence: bool = False) -> None:
        is_in_sentence = is_in_sentence or any(map(self._is_running_text, parent.children))
        previous = None
        for node in parent.children:
            if previous and not is_kept and self._are_two_labels(previous, node, is_in_sentence):
                self._passage.append(fixed(""))
            previous = previous if node.name == OTHER else node
            if node.name == TEXT:
                self._passage += [] if is_kept else self._markup(node.text)
                continue
            keeps = self._keeps(node, is_kept)
            if not keeps:
                self._read_attributes(node)
            is_unclosed = node.children and node.inner_end == node.end
            if self._is_icon(node) and not is_kept:
                self._passage.append(tag("mark", node.source))
            elif is_kept or is_unclosed or not self._is_inline(node, is_in_sentence):
                self._flush(node.start, node.inner_start)
                self._read(node, keeps)
                self._flush(node.inner_end, node.end)
            elif keeps or not node.children:
                kind = "word" if keeps else self._kind(node)
                self._passage.append(tag(kind, node.source, text=re.sub(MARKER, "", node.text)))
            else:
                start, end = node.pair()
                self._passage.append(start)
                self._read(node, False, is_in_sentence)
                self._passage.append(end)

    def _flush(self, end: int, next_start: int) -> None:
        if self._document.needs_translation(self._passage):
            raw = self._template.text[self._start : end]
            line = self._template.line(end - len(raw.lstrip()))
            translated = self._document.add(self._passage, line)
            self._template.replace(self._start, end, lambda: written(translated(), self._escape))
        self._passage, self._start = [], next_start

    def _markup(self, text: str) -> Markup:
        return [text]

    def _escape(self, text: str) -> str:
        """A brace is escaped where it could start a template's tag."""
        return re.sub(r"\{(?=[{%#]|$)", "&#123;", escape_text(text).replace("\xa0", "&nbsp;"))

    def _is_running_text(self, node: Node) -> bool:
        """Whether it has words that go on around its neighbours, as a span that ends in a space."""
        if node.name in _PHRASES - _CONTROLS:
            texts = (child.text for child in node.children if child.name == TEXT)
            return any(re.search(r"\A [^\W\d]|[^\W\d] \Z", text) for text in texts)
        return node.name == TEXT and bool(LETTER.search(node.text))

    def _is_inline(self, node: Node, is_in_sentence: bool) -> bool:
        """Links with no words around them are a menu, not a sentence."""
        if node.name in _CONTROLS or "-" in node.name:
            return is_in_sentence
        return node.name in _INLINE

    def _are_two_labels(self, first: Node, second: Node, is_in_sentence: bool) -> bool:
        """Whether two texts touch, and yet are not one word. A style sheet then sets them apart."""
        names = {first.name, second.name}
        if not names <= (_PHRASES | _CONTROLS | {TEXT}) - {"sub", "sup"}:
            return False
        left, right = first.text[-2:], second.text[:1]
        is_initial = not is_in_sentence and len(first.text) == 1 and left.isalpha()
        if is_initial or not (re.search(r"[\w:.!?)]\Z", left) and right.isalnum()):
            return False
        if is_in_sentence:  # as in un<b>believable</b>
            return right.isupper() and not left[-1].isupper()
        # An editor may have cut a word into two elements of the same kind.
        is_alike = first.name == second.name and first.attributes == second.attributes
        return not (is_alike and right.islower())

    def _is_icon(self, node: Node) -> bool:
        """An icon font draws its picture from an English name, such as `search`."""
        is_holder = node.name in ("i", "span") or "-" in node.name
        if not (is_holder and _ICON.search(f"{node.name} {node.attributes.get('class')}")):
            return False
        return bool(re.fullmatch(r"[a-z\d_-]+", node.text.strip()))

    def _kind(self, node: Node) -> str:
        return {"br": "space", "img": "word", "input": "word"}.get(node.name, "mark")

    def _keeps(self, node: Node, inherited: bool) -> bool:
        get = node.attributes.get
        language = base_language(re.sub(f".*{MARKER}.*", "", get("lang", "")))
        choice = get("translate", "-").lower()
        if node.name in ("html", "body"):  # a template's language is often wrong
            self._source_languages.add(language)
        if node.name == "textarea" and not inherited and choice != "no":
            self._read_attributes(node)
        if node.name in _RAW_TEXT or choice in ("no", "yes", ""):
            return node.name in _RAW_TEXT or choice == "no"
        is_marked = "notranslate" in get("class", "").split()
        return inherited or is_marked or node.name in KEPT or language not in self._source_languages

    def _read_attributes(self, node: Node) -> None:
        get = node.attributes.get
        is_button = get("type", "").lower() in ("button", "reset", "submit") and not get("name")
        if node.name == "option" and "value" not in node.attributes and LETTER.search(node.text):
            node.set("value", escape(" ".join(node.text.split())))  # or a form sends the new text
        for name, value in node.attributes.items():
            if name in ("lang", "xml:lang") and not re.search(MARKER, value):
                node.set(name, self._document.target)
            elif (
                (name in _ATTRIBUTES and node.name != "link")
                or (name == "value" and node.name == "input" and is_button)
                or (name == "content" and _META.fullmatch(get("name") or get("property", "")))
            ):
                self._translate_attribute(node, name)

    def _translate_attribute(self, node: Node, name: str) -> None:
        if LETTER.search(value := node.attributes[name]):
            translated = self._document.add([value], node.line)
            node.set(name, lambda: written(translated(), self._escape).replace('"', "&quot;"))


class _XmlFlow(Flow):
    def _markup(self, text: str) -> Markup:
        parts = re.split(r"(\n\s*)", text) if self._document.context.keeps_lines else [text]
        return [fixed(part) if index % 2 else part for index, part in enumerate(parts)]

    def _escape(self, text: str) -> str:
        return escape_text(text)

    def _is_inline(self, node: Node, is_in_sentence: bool) -> bool:
        """Elements with no words around them are structure, unless they stand for a word."""
        return is_in_sentence or not node.children or self._is_ignored(node)

    def _kind(self, node: Node) -> str:
        return {"br": "space", OTHER: "mark"}.get(node.name, "word")

    def _keeps(self, node: Node, inherited: bool) -> bool:
        return inherited or self._is_ignored(node) or node.attributes.get("translate") == "no"

    def _is_ignored(self, node: Node) -> bool:
        return node.name in self._document.context.ignore_tags

    def _read_attributes(self, node: Node) -> None:
        pass


class HtmlFragment(Page):
    HAS_FRONT_MATTER = False

    def _read_body(self, text: str) -> None:
        self.root = parse_html(self, self.template)
        if text[self.root.end :].strip():
            message = (
                "a tag, comment or script is never closed. Close it; in text, write < as &lt;."
            )
            raise self.error(self.template.line(self.root.end), message)
        Flow(self, self.root)


class Html(HtmlFragment):
    ENCODING = r"""(?i)<(?:\?xml|meta)[^<>]{0,80}(?:encoding|charset)\s*=\s*["']?([\w.-]+)"""

    HAS_FRONT_MATTER = True

    def _read(self, text: str) -> None:
        from babel import Locale, localedata

        # XHTML may name its encoding twice, and only the first has been changed.
        charset = r"""(?i)(<meta[^<>]{0,80}charset\s*=\s*["']?)(?!utf-8)[\w.-]+"""
        super()._read(re.sub(charset, r"\1UTF-8", text, count=1))
        if not (html := self.root.find("html")) or html.attributes.get("translate") == "no":
            return
        language = base_language(self.target)
        direction = Locale(language).text_direction if localedata.exists(language) else "ltr"
        if "lang" not in html.attributes:
            html.set("lang", self.target)
        if {direction, html.attributes.get("dir", "ltr").lower()} == {"ltr", "rtl"}:
            html.set("dir", direction)
        if (head := html.find("head")) and not re.search(self.ENCODING, text):
            # Without it, a browser takes the new text for Windows-1252.
            self.template.replace(head.inner_start, head.inner_start, '<meta charset="utf-8"/>')


class XmlFragment(TextDocument):
    def _read(self, text: str) -> None:
        _XmlFlow(self, parse_xml(self, self.template, is_fragment=True))
