"""The page of `score --html`, as a browser builds it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import lxml.html
import pytest
import sacrebleu
from support import error_of, mtkit

MARKUP = '<script>document.title="run"</script> <img src=x> & "so" on'
REFERENCE = ["Der Hund sieht eine kleine Katze.", MARKUP, "eins zwei drei vier " * 3 + "fünf."]
FIRST = ["Der Hund mag eine kleine Katze.", "<b>nichts</b>", REFERENCE[2]]
SECOND = [*REFERENCE[:2], "eins zwei drei vier."]


def in_chromium(path):
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-sync"
    command = [
        browser,
        *flags.split(),
        "--disable-component-update",
        f"--user-data-dir={Path.cwd()}/profile",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + ["--dump-dom", path.resolve().as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


@pytest.mark.parametrize(
    "load", [lambda path: path.read_text("utf-8"), in_chromium], ids=["file", "chromium"]
)
def test_the_page_shows_scores_and_differences_and_text_stays_text(load):
    for name, lines in {"ref.de": REFERENCE, "<i>a": FIRST, "b": SECOND}.items():
        Path(name).write_text("\n".join(lines), "utf-8")
    command = ["score", "<i>a", "b", "--ref", "ref.de", "--html", "page.html"]
    _, second = json.loads(mtkit(*command, "--json").out)
    page = lxml.html.fromstring(load(Path("page.html")))

    assert not page.xpath("//script | //img | //b | //i | //link | //*[@src or @href]")
    assert page.findtext(".//title") == "Comparison of translations"
    cells = [cell.text_content() for cell in page.xpath("//td | //th")]
    assert {MARKUP, "<i>a", *FIRST, f"{second['bleu']:.2f} ± {second['bleu_ci']:.2f}"} <= set(cells)
    longer = page.xpath("//table[@id='lengths']//tr[th='10 to 14']/td/text()")
    assert longer == [
        "1",
        "100.0",
        f"{sacrebleu.corpus_bleu(SECOND[2:], [REFERENCE[2:]]).score:.1f}",
    ]
    assert page.xpath("//caption/text()") == ["Line 2", "Line 1", "Line 3"]
    assert page.xpath("//table[caption='Line 1']//mark/text()") == ["mag", "sieht"]
    assert "--force" in error_of(*command)
