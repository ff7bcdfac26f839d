"""What templates and site generators add to HTML and Markdown."""

import re
import time
from pathlib import Path

import pytest
import yaml
from fakes import reverse, saying, translate, units

from mtkit.formats.documents.formats import open_document, read_document


def check(name, marked):
    """What stands between « and » is translated, and all else stays byte for byte."""
    expected = re.sub("«(.*?)»", lambda match: match[1].upper(), marked)
    assert translate(re.sub("[«»]", "", marked), name) == expected


@pytest.mark.parametrize(
    "page",
    [
        "<p>{% if a < b %}«Yes»{% else %}«No»{% endif %}</p>",
        '<a href="{% url "home" %}" {% if x %}class="on"{% endif %}>«Go home»</a>',
        '<p title="«Hello» {{ user|default:"you" }}">«Hello» {{ user }}, «come in»</p>',
        "<ul>\n{% for x in xs %}\n  <li>«Item» {{ x }}\n{% empty %}\n«None»\n{% endfor %}\n</ul>",
        "{# a note #}<p>«Hi»</p>{% comment %}old text{% endcomment %}",
        "{% block title %}«Home»{% endblock %}{% block body_class %}wide page{% endblock %}",
        "<p>{{#if a}}«One»{{else}}«Two»{{/if}} {{ if .A }}«Three»{{ end }}</p>",
        "<p><% if a > b %>«More»<% end %> «than» <%= b %></p>",
        '<p><?php if ($a->b) { echo "<b>text</b>"; } ?>«Text»</p>',
        '<html lang="{{ lang }}" dir="{{ dir }}"><p>«Text»</p></html>',
        "<script>a = {{ b: 1 }, 2</script><p>«Text»</p><script>c = {d: {e: 1}}</script>",
        "---\nlayout: default\ntitle: «My page»\n---\n<p>«Text»</p>",
    ],
)
def test_a_templates_syntax_stays(page):
    check("a.html", page)


def test_a_value_is_a_word_and_a_statement_ends_the_sentence():
    assert units("Dear {{ name }}, see {% if a %}this{% endif %}", "a.html") == [
        "Dear □, see",
        "this",
    ]


@pytest.mark.parametrize("name", ["a.html", "a.md", "a.mdx"])
def test_a_translation_starts_no_template_tag(name):
    result = translate("a {{ x }} b", name, saying("{{ y }} {% z %} {"))
    assert re.findall(r"\{[{%].*?\}", result) == ["{{ x }"]


@pytest.mark.parametrize(
    "page",
    [
        # MkDocs
        "!!! warning\n\n    «Close the tap.»\n\n        code stays\n\n«After»\n\n    code\n",
        '???+ note "«Why?»"\n    «The air is cold.»\n\n    - «One»\n    - «Two»\n',
        '=== "«In summer»"\n\n    «Daily.»\n\n    ```sh\n    water all\n    ```\n=== "«Later»"\n',
        '- «Item»\n\n    !!! tip ""\n        «Inside»\n',
        "/// note | «A title»\n    type: warning\n\n«Text»\n///\n",
        "::: package.module\n    options:\n      show_source: true\n",
        '--8<-- "more text.md"\n\n[TOC]\n\n*[HTML]: Hyper Text\n',
        "«Press» ++ctrl+del++ «or» [«go»](a.md){ .md-button } «to» [«it»][pkg.name].",
        "«See» [[a page]] «or» \\#1.",
        "«Term»\n:   «Its meaning.»\n\n    «More of it.»\n",
        "«Text»[^long]\n\n[^long]: «First.»\n\n    «Second.»\n\n        code\n\n[^b]: «Word»\n",
        "«Text»[^a]\n\n[^a]: \n    «First.»\n\n    «Second.»\n",
        "$$\na = b\n- c\n$$\n\n«Where» \\(a\\) «is» $b$.",
        "\\begin{align}\na &= b\n\\end{align}\n\n«A» ==«marked» *«word»*== «and» ^^«more»^^",
        "> [!warning | inline] «A title»\n> «Text»",
        "«See» [«this»](my file.md) «and» [pkg.name][] «and» [Hugo Modules].",
        "/// html | figure\n«Text»\n///\n\n/// html | pre\nsome *code*\n///\n",
        "1.  «One»\n    a.  «Two»\n    ii. «Three»\n        ```\n        some code\n        ```\n",
        # Jekyll
        "«Text»\n{% highlight python %}\ndef f(a):\n\n    # one *pear*\n{% endhighlight %}\n«More»",
        "[«A link»]({{ site.url }}/a) «and» [«this»]({% link b.md %})",
        "«See» [«that»][r]\n[r]: {{ site.url }}/y",
        "{% highlight js %}\nlet it be\n\nimport a from 'b'\n{% endhighlight %}\n«Text»",
        "«Write» {% raw %}`{{ a }}`{% endraw %} «there.»",
        "> «A note»\n{: .note }\n\n«Text»\n{:.big}\n",
        "|«A»|«B»|\n|-|-|\n{% for x in y %}\n|{{ x | up }}|«Text»|\n{% endfor %}\n",
        "| «No» | «header» |\n| `a|b` | «here» |\n",
        '<div markdown="1">\n«See» [«this»](a).\n```\nsome code\n```\n</div>\n',
        "```\n{% highlight a %}\n```\n\n«Text»\n\n```\n{% endhighlight %}\n```\n",
        "«Text»\n    {% if a %}\n    «More» \\{{ b }}",
        "a.  «One»\n\nb.  «Two»",
        "«Steps:»\n2. «This»\n3. «That»",
        # Hugo
        "{{< highlight sh >}}\nopen the-valve\n\nstart it\n{{< /highlight >}}\n",
        '{{% note %}}\n- «One» [«link»]({{< ref "a b" >}})\n{{% /note %}}\n',
        '{{< figure src="a.png"\n\n  title="A cat" >}}\n«Text»',
        "{{< code-toggle >}}\nsome: value\n{{< /code >}}\n\n«Text»",
        "||«A»\n:--|:-:|:-:\n«One»|:+1:|«Two»\n«Three»|[^1]\n",
        "«Use» [`Fit`] «here»\n\n[`Fit`]: /a",
        # Docusaurus
        "import Map from './map';\nimport {\n  A,\n} from 'b';\n\n«Text»\n\n<Map zoom={1 > 0} />",
        "export const A = () => {\n  const b = 'some text';\n\n  return b;\n};\n\n«Text» {a + b}",
        "«import the file first»\n\n«export it later»",
        ":::tip[«A title»]\n«Text»\n:::\n\n:::note «Another»\n\n«More»\n\n:::",
        '«A» <Highlight color="red">«red word»</Highlight> «and» <Code>x y</Code>.',
        # Kept elements may span paragraphs.
        '<div translate="no">\n\n<div>a</div>\n\nKeep\n\n</div>\n\n«Text»\n<!-- a\n\nb -->',
    ],
)
def test_what_generators_add_to_markdown_stays(page):
    check("a.md", page)


def test_in_mdx_what_is_indented_or_inside_tags_is_markdown():
    check(
        "a.mdx",
        '<Tabs values={[{label: "a b"}]}>\n  <TabItem value="a">\n    «An» *«apple»*\n\n'
        "    ```js\n    eat it\n    ```\n  </TabItem>\n</Tabs>\n\n{/* a\n\nnote */}\n"
        "<div style={{color: 'red'}}>«Red»</div>\n<details>\n<summary>«More»</summary>\n</details>",
    )


def test_an_unknown_block_is_kept_with_a_warning_and_lines_are_counted_through_it():
    page = "---\ntitle: A\n---\nB\n\n{{< abc >}}\nsome text\n{{< /abc >}}\n\nC\n"
    document = open_document(page.encode(), "a.md", ("en", "de"))
    assert [(unit.markup, unit.line) for unit in document.units] == [
        (["A"], 2),
        (["B"], 4),
        (["C"], 10),
    ]
    assert document.warnings == [(6, "the block 'abc' may hold code, so it is not translated.")]


@pytest.mark.parametrize("text", ["Ja", "a: b # c", "yes", "1.5", "2020-01-01", "'a\" \\", "- *a"])
def test_front_matter_stays_yaml(text):
    page = "---\ntitle: A\ndescription: >\n  Two\n  lines\nslug: a\nmenu: {title: B}\n---\n"
    values = next(yaml.safe_load_all(translate(page, "a.md", saying(text))))
    assert values | {"description": values["description"].strip()} == {
        "title": text,
        "description": text,
        "slug": "a",
        "menu": {"title": "B"},
    }


@pytest.mark.parametrize(
    "page",
    [
        '+++\ntitle = "«A title»"\nslug = "a"\n[menu]\ntitle = "b"\n+++\n«Text»',
        "---\ntitle: «Cats»\nparent: «Animals»\n---\n«Text»",
        "---\ntitle: &name Cats\nid: *name\n---\n«Text»",
        "---\ndescription: «With» <em>«lots»</em> &amp; «more»\n---\n«Text»",
        "---\ntitle: [broken\n---\n«Text»",
    ],
)
def test_only_what_a_reader_sees_of_front_matter_is_translated(page):
    check("a.md", page)


def test_a_heading_that_is_linked_to_keeps_its_anchor():
    page = (
        "# Title\n## Use `it`!\n## Use it\n## Café & bar\n## Own {#own}\n"
        "[a](#use-it) [b](#use-it_1) [c](#caf%C3%A9--bar) [d](#cafe-bar) [e](#own)"
    )
    assert translate(page, "a.md").split("\n")[:5] == [
        "# TITLE",
        '## <a id="use-it"></a>USE `it`!',
        '## <a id="use-it_1"></a>USE IT',
        '## <a id="cafe-bar"></a><a id="café--bar"></a>CAFÉ & BAR',
        "## OWN {#own}",
    ]


@pytest.mark.parametrize(
    ("configuration", "page", "expected"),
    [
        ("hugo.toml", "content/a/b.md", "## B {#a-b}"),
        ("docusaurus.config.ts", "docs/b.md", "## B {#a-b}"),
        ("website/docusaurus.config.js", "docs/b.md", "## B {#a-b}"),
        ("mkdocs.yml", "docs/b.md", '## <a id="a-b"></a>B'),
    ],
)
def test_an_anchor_is_written_as_the_sites_generator_needs_it(configuration, page, expected):
    for path in (Path(configuration), Path(page)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("## A b")
    document = read_document(Path(page), ("en", "de"), anchors=frozenset(["a-b"]))
    assert document.render([["B"]]).decode() == expected


def test_a_translation_that_would_read_as_other_markdown_is_not_accepted():
    document = open_document(b"A note[^1] here\n\n[^1]: Text", "a.md", ("en", "de"))
    unit = document.units[0]
    _, mark, _ = unit.markup
    assert unit.accepts(reverse(unit.markup))
    assert not unit.accepts([mark, ": a definition"])
    # Written all the same, it leaves the source and a warning.
    assert document.render([[mark, ": a definition"], ["B"]]) == b"A note[^1] here\n\n[^1]: B"
    assert [line for line, _ in document.warnings] == [1]


@pytest.mark.parametrize("image", ["![«cat»]({})", '<img src="{}" alt="«cat»">'])
def test_an_embedded_image_is_no_text(image):
    check("a.md", "«A» " + image.format("data:image/png;base64," + "AbC+" * 100_000) + " «sits.»")


@pytest.mark.parametrize(
    ("name", "opening"),
    [("a.html", x) for x in ("{{ ", "{% ", "{{< ", "{# ", "{% a %}")] + [("a.mdx", "{ <A b={")],
)
def test_syntax_that_is_never_closed_takes_linear_time(name, opening):
    def seconds(count):
        start = time.process_time()
        units(f"{opening}a{' ' * 50}\n\n" * count, name)
        return time.process_time() - start

    assert seconds(1600) < 12 * seconds(400) + 0.1


def test_a_stray_sign_cannot_pair_with_one_further_on():
    page = "a\n{% if b %}\n[c](/d)"
    assert translate(page, "a.md", saying("`x\\")) == "\\`x\\\n{% if b %}\n[\\`x\\\\](/d)"
