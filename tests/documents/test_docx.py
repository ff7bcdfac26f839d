import io
import zipfile

import pytest
from fakes import docx, reverse, units, upper

from mtkit.formats.documents.formats import open_document

BOLD = "<w:rPr><w:b/></w:rPr>"


def run(text, style=""):
    return f'<w:r>{style}<w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, result):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{step}"/></w:r>' for step in ("begin", "separate", "end")
    )
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{run(result)}{end}"


def box(text):
    content = f"<w:txbxContent><w:p>{run(text)}</w:p></w:txbxContent>"
    return f"<w:r><w:pict>{content}</w:pict></w:r>"


def parts(content, translator=None):
    if translator:
        document = open_document(content, "a.docx", ("en", "de"))
        content = document.render([translator(unit.markup) for unit in document.units])
    archive = zipfile.ZipFile(io.BytesIO(content))
    return [(name, archive.read(name)) for name in archive.namelist()]


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        (run("Hel") + "<w:proofErr/>" + run("lo", "<w:rPr><w:noProof/></w:rPr>"), ["Hello"]),
        (run("Some ", BOLD) + run("a") + run(" more", BOLD), ["Some ‹a› more"]),
        (run("See ") + f"<w:hyperlink>{run('it')}</w:hyperlink>", ["See ‹it›"]),
        (run("See ") + field(" HYPERLINK x", "it") + field("PAGE", "iv"), ["See ‹it›□"]),
        ("<w:r><w:t>Name</w:t><w:tab/><w:t>date</w:t></w:r>", ["Name", "date"]),
        (run("A") + "<w:del><w:r><w:delText>b</w:delText></w:r></w:del>" + run(" c"), ["A· c"]),
    ],
)
def test_the_units_of_a_paragraph(paragraph, expected):
    assert units(docx(f"<w:p>{paragraph}</w:p>"), "a.docx") == expected


def test_all_parts_with_text_are_translated():
    def file(case, language):
        style = f'<w:pPr><w:rPr><w:lang w:val="{language}"/></w:rPr></w:pPr>'
        body = f"<w:p>{style}{run(case('a &#38; '))}{box(case('box'))}{run(case('b'), BOLD)}</w:p>"
        body += f"<w:tbl><w:tr><w:tc><w:p>{run(case('cell'))}</w:p></w:tc></w:tr></w:tbl>"
        others = {x: f"<w:p>{run(case(x))}</w:p>" for x in ("header1", "footer2", "footnotes")}
        return docx(body.replace("&#38;", "&amp;"), **others, glossary=f"<w:p>{run('no')}</w:p>")

    assert parts(file(str.lower, "en-GB"), upper) == parts(file(str.upper, "de-DE"))


def test_an_images_description_is_translated():
    def file(description):
        return docx(
            f'<w:p><w:r><w:drawing><wp:docPr descr="{description}"/></w:drawing></w:r></w:p>'
        )

    assert parts(file("a &quot;b&quot; > c"), upper) == parts(file("A &quot;B&quot; &gt; C"))


def test_formatting_moves_with_its_words():
    pieces = [run("one"), run("two", BOLD), field("PAGE", "1"), run("three")]
    source, expected = (docx(f"<w:p>{''.join(x)}</w:p>") for x in (pieces, pieces[::-1]))
    assert parts(source, reverse) == parts(expected)
