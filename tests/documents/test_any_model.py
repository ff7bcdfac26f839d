"""Whatever a model writes, a file of any format still parses and has all its placeables."""

import io
import json
import random
import re
import shutil
import subprocess
import zipfile
from collections import Counter
from unittest import mock
from xml.etree import ElementTree

import lxml.html
import numpy as np
import polib
import pysubs2
import pytest
import yaml
from copying import CopyingBackend
from fakes import docx
from markdown_it import MarkdownIt

from mtkit import Translator
from mtkit.backends.base import Hypothesis
from mtkit.config.options import Options
from mtkit.convert.hub import locate
from mtkit.formats.documents.formats import FORMATS, open_document
from mtkit.formats.documents.tags import plain
from mtkit.store.model import ModelSpec
from mtkit.util.progress import Task

SEEDS = 12
INVENTIONS = [
    *"<>&*_[]()#|`~\\\"'{}%$!-=:.X",
    *["<b>", "</p>", "&amp;", "1.", "-->", "]]>", "<!--", "{\\an8}", "%s", "%(x)d", "](x)", "```"],
    *["{{", "}}", "{%", "{name}", "$t(a)", "@:key", ":::", "!!!", "---", "[^1]", "Katze", "34"],
]


class UnrulyBackend(CopyingBackend):
    """It drops, repeats, reorders and invents words and syntax, and its attention is noise."""

    def __init__(self, subwords, seed):
        self._subwords, self._seed = subwords, seed

    def _garbled(self, source, rank):
        dice = random.Random(f"{self._seed} {source} {rank}")  # threads may ask in any order
        chance = dice.choice([0.05, 0.2, 0.9])
        words = []
        for word in self._subwords.decode(source).split():
            word = re.sub("[a-z]{3,}", r"\g<0>q", word)  # so that no translation is a copy
            mishaps = [[], [word, word], [word, *dice.choices(INVENTIONS, k=2)]]
            words += dice.choice(mishaps) if dice.random() < chance else [word]
        if dice.random() < 0.5:
            dice.shuffle(words)
        text = "".join(word + dice.choice([" "] * 7 + [""]) for word in words)
        return self._subwords.encode([text])[0]

    def search(self, batch, options):
        ranks = range(options.nbest)
        return [[Hypothesis(self._garbled(x.source, rank), -rank) for rank in ranks] for x in batch]

    def attention(self, pairs):
        shapes = [(1, 1, len(t) + 1, len(s) + 1) for s, t in pairs]
        return [np.random.default_rng([self._seed, *x]).random(x, np.float32) for x in shapes]


# Each reader is independent of mtkit's. It gives a file's structure, which must not change.
def tree(root):
    """Each element with its parent, its links and ids, and its text if that is code."""
    return Counter(
        (parent.tag, x.tag, x.get("href"), x.get("src"), x.get("id"), x.tag == "code" and x.text)
        for parent in root.iter()
        for x in parent
    )


def read_html(text):
    templates = re.findall(r"\{%.*?%\}|\{\{.*?\}\}|\{[{%]", text)
    statements = [tag for tag in templates if tag.startswith("{%")]
    return tree(lxml.html.document_fromstring(text)), sorted(templates), statements


def read_xml(text):
    return tree(ElementTree.fromstring(f"<r>{text}</r>"))


def read_markdown(text):
    _, front_matter, body = re.split("(?m)^---\n", text, maxsplit=2)
    kinds = {key: type(value) for key, value in yaml.safe_load(front_matter).items()}
    tags = re.findall(r"\{%.*?%\}|\{\{.*?\}\}|\{[{%]|^(?:!!!|:::|import .*)", body, re.MULTILINE)
    page = MarkdownIt().enable(["table", "strikethrough"]).render(body)
    return kinds, sorted(tags), tree(lxml.html.document_fromstring(page))


def read_mdx(text):
    body = re.split("(?m)^---\n", text, maxsplit=2)[2]
    return read_markdown(text), sorted(re.findall(r"\{[^{}]*\}?|<(?!/?(?:em|strong)>)\S", body))


def read_text(text):
    return len(text.split("\n\n")), text.count("\t")


def read_po(text):
    if shutil.which("msgfmt"):
        command = ["msgfmt", "--check-format", "--use-fuzzy", "-o", "-", "-"]
        checked = subprocess.run(command, input=text.encode(), capture_output=True)
        assert checked.returncode == 0, checked.stderr
    messages = [(x.msgid, x.msgstr or x.msgid) for x in polib.pofile(text) if not x.msgid_plural]
    return [(key, sorted(re.findall(r"%\(\w+\)[sd]|</?b>", message))) for key, message in messages]


def read_xliff(text):
    units = ElementTree.fromstring(text).iter("trans-unit")
    last = ((unit.findall("source") + unit.findall("target"))[-1] for unit in units)
    return [Counter((x.tag, x.get("id")) for x in side.iterfind(".//*")) for side in last]


def read_json(text):
    syntax = r"\{\{\w+\}\}|\$t\(\w+\)|</?b>|@:\w+|[{}]"
    return {key: sorted(re.findall(syntax, value)) for key, value in json.loads(text).items()}


def read_subtitles(text):
    cues = pysubs2.SSAFile.from_string(re.sub(r"<[\d:.]+>", "", text))  # it takes these for cues
    assert all(cue.text for cue in cues), text
    times = re.findall(r"<[\d:.]+>", text)
    speakers = [cue.text.startswith("ANN:") for cue in cues]
    return (
        [(cue.start, cue.end) for cue in cues],
        speakers,
        times,
        text.count("<i>") - text.count("</i>"),
    )


def read_docx(text):
    return {tag for _, tag, *_ in read_xml(text)}, text.count("<w:p>"), text.count("<w:hyperlink")


# These must be in every output as often as in its source. A bilingual file has them twice.
PLACEABLES = ["https://example.com/a_b", "47110", "ann@example.com"]
TEXT = "Send 47110 apples to ann@example.com today, or see https://example.com/a_b for more."
HTML = f"""<h1 title="The dog">The <b>big <a href="/a">red dog</a></b> sees <code>a*b</code>.</h1>
<p>{TEXT}<br>and the <img src="a.png" alt="small cat"> sleeps<sup><a href="#n">1</a></sup>.
<p>{{% if a %}}The dog of {{{{ user }}}} runs{{% else %}}The cat runs{{% endif %}}</p>"""
MARKDOWN = f"""---
title: The dog
description: "The cat"
---
# The *big* dog

The **big [red dog](/a)** sees `a*b` and ![the cat](a.png) with {{{{ user }}}} there.
{{% if a %}}
{TEXT}
{{% endif %}}

> - The dog ~~runs~~ home\\
>   and the <span id="a">cat</span> sleeps.

| The dog | `a` and the cat |
| --- | --- |
| The *cat* | The end |

!!! note "The dog"

The end
=======
"""
MDX = (
    MARKDOWN
    + '\nimport A from "a";\n\n:::tip The dog\n\nThe <Big>red dog</Big> has {count} cats.\n'
)
PO = f"""#, python-format
msgid "The dog of %(user)s sees <b>%(count)d cats</b> today."
msgstr ""

#, c-format
msgid "The %s server has %d users.\\n"
msgstr ""

#, c-format
msgid "%d dog runs"
msgid_plural "%d dogs run"
msgstr[0] ""
msgstr[1] ""

msgid "{TEXT}"
msgstr ""
"""
XLIFF = f"""<xliff version="1.2"><file><body>
<trans-unit id="a"><source>The <g id="1">red dog</g> sees <x id="2"/> today.</source></trans-unit>
<trans-unit id="b"><source>{TEXT}</source></trans-unit>
</body></file></xliff>"""
JSON = json.dumps(
    {
        "a": "The dog of {{user}} sees <b>the cat</b> and $t(more).",
        "b": "The dog has {n, plural, one {# small cat} other {# small cats}} today.",
        "c": TEXT,
    }
)
CUES = f"""1
00:00:01.000 --> 00:00:02.000
ANN: The <i>big red</i> dog
sees the

2
00:00:02.000 --> 00:00:03.000
small<00:00:02.300> black<00:00:02.600> cat.

3
00:00:03.000 --> 00:00:04.000
- {TEXT}
"""
DOCX = (
    "<w:p><w:r><w:t>The </w:t></w:r><w:hyperlink><w:r><w:rPr><w:b/></w:rPr><w:t>red dog</w:t></w:r>"
    f"</w:hyperlink><w:r><w:t> runs.</w:t></w:r></w:p><w:p><w:r><w:t>{TEXT}</w:t></w:r></w:p>"
)
SAMPLES = {
    "html": (HTML, read_html),
    "html-fragment": (HTML, read_html),
    "xml-fragment": (f"<p>The <g id='1'>red dog</g> sees <x/> now.</p><p>{TEXT}</p>", read_xml),
    "markdown": (MARKDOWN, read_markdown),
    "mdx": (MDX, read_mdx),
    "text": (f"The dog\tThe cat\n\n{TEXT}\n", read_text),
    "po": (PO, read_po),
    "xliff": (XLIFF, read_xliff),
    "json": (JSON, read_json),
    "srt": (re.sub(r"\.(\d+)(?=\s)", r",\1", CUES), read_subtitles),
    "vtt": (f"WEBVTT\n\n{CUES}", read_subtitles),
    "docx": (DOCX, read_docx),
}


def as_text(format, content):
    if format == "docx":
        content = zipfile.ZipFile(io.BytesIO(content)).read("word/document.xml")
    return content.decode()


@pytest.mark.parametrize("format", FORMATS)
def test_no_model_breaks_a_file_or_keeps_its_source_in_silence(format, trained):
    model = ModelSpec.read(locate(trained))
    sample, read = SAMPLES[format]
    content = docx(sample) if format == "docx" else sample.encode()
    source, translated = as_text(format, content), 0
    for seed in range(SEEDS):
        backend = UnrulyBackend(model.subwords, seed)
        translator = Translator(model, [lambda backend=backend: backend], Options())
        document = open_document(content, "file", ("en", "de"), format)
        with mock.patch.object(document, "accept", wraps=document.accept) as accept:
            result = as_text(format, translator.translate_document(document, Task(""), Options()))

        assert read(result) == read(source), (seed, result)
        copies = 2 if format in ("po", "xliff") else 1
        shown = re.sub(r"\\(?=_)", "", result)  # Markdown may escape it
        shown = re.sub("(?m)<note .*?</note>|^# mtkit: .*", "", shown)
        assert [shown.count(x) for x in PLACEABLES] == [copies] * 3, (seed, result)
        for unit, call in zip(document.units, accept.call_args_list, strict=True):
            is_kept = plain(call.args[1].markup).strip() in ("", plain(unit.markup))
            assert not is_kept or unit.line in dict(document.messages()), (seed, unit)
            translated += not is_kept
    assert translated > SEEDS * len(document.units) / 2  # keeping every source would pass too
