"""Sentence pairs saved in each format, by the library that people use for it."""

import csv
import io
import json
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import polib
import pyarrow
import pyarrow.parquet


def delimited(pairs, header=("en", "de"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *pairs] if header else pairs)
    return text.getvalue()


def raw_tsv(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in [("en", "de"), *pairs])


def json_lines(pairs, nested=False):
    records = ({"de": target, "en": source} for source, target in pairs)
    wrapped = ({"id": 7, "translation": each} if nested else each for each in records)
    return "".join(json.dumps(each, ensure_ascii=nested) + "\n" for each in wrapped)


def xlsx(*sheets):
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def parquet(pairs, nested=False):
    records = [json.loads(line) for line in json_lines(pairs, nested).split("\n")[:-1]]
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), content, row_group_size=50)
    return content.getvalue()


def tmx(pairs, encoding="UTF-8", quote=escape):
    units = "".join(
        f'<tu><note>no</note><tuv xml:lang="de-DE"><seg>{quote(target)}</seg></tuv>\n'
        f'<tuv xml:lang="EN-US"><seg>{quote(source)}</seg></tuv></tu>\n'
        for source, target in pairs
    )
    head = f'<?xml version="1.0" encoding="{encoding}"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n'
    return f'{head}<tmx version="1.4"><header srclang="en"/><body>\n{units}</body></tmx>'


def xliff(pairs, version=1, quote=escape):
    sides = [f"<source>{quote(s)}</source><target>{quote(t)}</target>" for s, t in pairs]
    if version == 1:
        units = "".join(
            f"<trans-unit>{each}<alt-trans>{sides[0]}</alt-trans></trans-unit>" for each in sides
        )
        return (
            '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file source-language="en" '
            f'target-language="de"><body><group>{units}</group></body></file></xliff>'
        )
    units = "".join(
        f'<unit><segment state="final">{each}</segment><ignorable>{each}</ignorable></unit>'
        for each in sides
    )
    return f'<xliff version="2.0" srcLang="en-GB" trgLang="de"><file>{units}</file></xliff>'


def po(pairs):
    catalogue = polib.POFile()
    catalogue.metadata = {"Language": "de", "Content-Type": "text/plain; charset=UTF-8"}
    catalogue.extend(polib.POEntry(msgid=source, msgstr=target) for source, target in pairs)
    return str(catalogue)


def tbx(concepts, version=2):
    """Each concept has a list of terms for each language. A term may be followed by its notes."""
    root, entry, language, group = {
        2: ("martif", "termEntry", "langSet", "tig"),
        3: ("tbx", "conceptEntry", "langSec", "termSec"),
    }[version]
    text = ""
    for concept in concepts:
        text += f"<{entry}>"
        for code, terms in concept.items():
            parts = (term.partition("<") for term in terms)
            groups = "".join(f"<{group}><term>{a}</term>{b}{c}</{group}>" for a, b, c in parts)
            text += f'<{language} xml:lang="{code}">{groups}</{language}>'
        text += f"</{entry}>\n"
    return f'<?xml version="1.0"?>\n<{root}><text><body>\n{text}</body></text></{root}>'


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()
