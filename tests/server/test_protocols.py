import asyncio
import json
import re
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import deepl
import psutil
import pytest
import urllib3
from libretranslatepy import LibreTranslateAPI
from serving import call, relabelled, serving
from support import error_of, mtkit, wait_until

from mtkit import Translator
from mtkit.config.prompt import Direction
from mtkit.formats.documents.base import Document
from mtkit.server.downloads import Downloads
from mtkit.server.limits import FILES, Limits, Refusal
from mtkit.server.sentences import sentences_of
from mtkit.server.service import Order, Service, TranslatedFile
from mtkit.util.progress import Task

ONE, TWO = "The dog sees a small cat.", "Today a woman has found the old book."
HTML = '<p>The <b class="x">dog</b> sees a cat.</p><p translate="no">The dog.</p>'
EN_DE = {"source": "en", "target": "de"}


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    """With a second model, which claims to translate the other way."""
    other = relabelled(tmp_path_factory.mktemp("models"))
    options = ["--queue", 8, "--cors-origin", "HTTPS://Friend.example:443/"]
    with serving("--model", trained, other, *options) as running:
        running.reverse = Translator.load(other)
        yield running


@pytest.fixture(scope="module")
def translate(trained):
    return Translator.load(trained).translate


def metric(server, name):
    found = re.findall(rf"(?m)^mtkit_{name}\S* (\S+)$", call(f"{server.url}/metrics")[1].decode())
    return sum(map(float, found))


def test_deepls_own_client(server, translate, trained):
    client = deepl.Translator("any key", server_url=server.url)
    result = client.translate_text(f"{ONE}\n\n {TWO} ", target_lang="DE")
    assert result.text == "{}\n\n {} ".format(*translate([ONE, TWO]))
    assert (result.detected_source_lang, result.billed_characters) == ("EN", len(ONE + TWO) + 4)
    assert [
        x.text for x in client.translate_text([ONE, TWO], source_lang="EN", target_lang="DE")
    ] == translate([ONE, TWO])
    assert [
        client.translate_text("Der Hund.", target_lang="EN-US").text
    ] == server.reverse.translate(["Der Hund."])
    whole = client.translate_text(f"{ONE} {TWO}", target_lang="DE", split_sentences="0")
    assert [whole.text] == translate([f"{ONE} {TWO}"], split=False)

    Path("a.html").write_text(HTML)
    mtkit("translate-file", "a.html", "--model", trained)
    assert client.translate_text(HTML, target_lang="DE", tag_handling="html").text == Path(
        "a.de.html"
    ).read_text("utf-8")
    xml = client.translate_text(
        'The dog sees <x id="1">the cat</x>.',
        target_lang="DE",
        tag_handling="xml",
        ignore_tags=["x"],
    )
    assert re.fullmatch('Der Hund .*<x id="1">the cat</x>.*', xml.text)

    lines = f"{ONE}\n\n The <b>dog.\nThe man</b> sees a cat."
    xml = client.translate_text(lines, target_lang="DE", tag_handling="xml").text
    assert re.fullmatch(r".*Katze\.\n\n .*<b>.*\n.*</b>.*", xml)

    assert {x.code for x in client.get_target_languages()} == {"DE", "EN-GB", "EN-US"}
    assert [x.name for x in client.get_source_languages()] == ["English", "German"]
    assert client.get_usage().character.count > len(ONE)
    for options, message in (
        ({"formality": "more"}, "formality"),
        ({"target_lang": "JA"}, "not served"),
    ):
        with pytest.raises(deepl.DeepLException, match=message):
            client.translate_text(ONE, **{"target_lang": "DE"} | options)


def test_libretranslates_own_client(server, translate):
    client = LibreTranslateAPI(server.url)
    assert [client.translate(ONE, source, "de") for source in ("en", "auto")] == translate(
        [ONE, ONE]
    )
    assert client.languages()[0] == {"code": "en", "name": "English", "targets": ["de"]}
    assert client.detect("Der Hund sieht eine kleine Katze.")[0]["language"] == "de"


def test_lists_alternatives_alignments_and_warnings(server, translate, trained):
    texts = [f"{ONE}\n{TWO}", "", "The dog sees 4711 cats.", ONE]
    _, answer = call(
        f"{server.url}/translate",
        {"q": texts, "source": "auto", "target": "de", "alternatives": 2, "align": True},
    )
    assert answer["translatedText"] == ["\n".join(translate([ONE, TWO])), *translate(texts[1:])]
    assert answer["alternatives"][3] == [
        x.text for x in Translator.load(trained).search([ONE], nbest=3)[0][1:]
    ]
    words = texts[0].split(), answer["translatedText"][0].split()
    assert {("dog", "Hund"), ("woman", "Frau")} <= {
        (words[0][i], words[1][j]) for i, j in answer["alignment"][0]
    }
    assert [bool(each) for each in answer["warnings"]] == [False, False, True, False]
    assert answer["detectedLanguage"][0]["language"] == "en"
    french = (
        "Le gouvernement a présenté hier un nouveau projet de loi sur les retraites des "
        "fonctionnaires."
    )
    assert (
        call(f"{server.url}/translate", {"q": french, "source": "auto", "target": "de"})[0] == 400
    )


def test_a_file_is_translated_and_fetched(server, trained):
    Path("a.md").write_text(f"# {ONE}\n\n`code` and *the dog*.\n")
    mtkit("translate-file", "a.md", "--model", trained)

    def upload(name, content):
        body, kind = urllib3.encode_multipart_formdata({"file": (name, content), **EN_DE})
        return call(f"{server.url}/translate_file", body, **{"Content-Type": kind})

    url = upload("../a b.md", Path("a.md").read_bytes())[1]["translatedFileUrl"]
    assert re.fullmatch(rf"{server.url}/download_file/[\w-]{{32}}/a%20b.de.md", url)
    assert call(url) == (200, Path("a.de.md").read_bytes())
    url = upload("a.txt", b"The dog sees a cat.\r\n")[1]["translatedFileUrl"]
    assert call(url) == (200, b"Der Hund sieht eine Katze.\r\n")
    url = upload("a.json", rb'{"a": "The dog sees a cat.\ud83d"}')[1]["translatedFileUrl"]
    assert call(url) == (200, rb'{"a": "Der Hund sieht eine Katze.\ud83d"}')
    (warning,) = upload("a.md", b"{{< abc >}}The dog.{{< /abc >}}")[1]["warnings"]
    assert warning.startswith("line 1: the block 'abc'")
    assert call(f"{server.url}/download_file/guess/a.md")[0] == 404
    assert [
        upload(*each)[0] for each in (("a.exe", b"a"), ("a.docx", b"PK"), ("a.json", b"[" * 9999))
    ] == [400] * 3


@pytest.mark.parametrize("path", ["/translate", "/v2/translate"])
@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"[]", 400),
        (b'{"q": "\\ud800", "text": "\\ud800"}', 400),
        (b'{"q":' + b"[" * 9999, 400),
        (b"q=%FF&text=\xff", 400),
        ({"q": 7, "text": {}}, 400),
        ({"q": [None], "text": [7]}, 400),
        ({"q": "a", "text": "a", "target": "../x", "target_lang": "x" * 999}, 400),
        ({"q": ["a"] * 1001, "text": ["a"] * 1001}, 413),
        ({"q": "a" * 100_001, "text": "a" * 100_001}, 413),
        (b"a" * 1_000_001, 413),
        (b"b" * 30_000_000, 413),  # more than the sockets hold, so the caller is still sending
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_gets_its_protocols_error(server, path, body, status):
    body = {**EN_DE, "target_lang": "DE"} | body if isinstance(body, dict) else body
    found, answer = call(server.url + path, body)
    assert (found, list(answer)) == (status, ["message" if "v2" in path else "error"])


def test_overload_gives_429_and_no_answer_is_mixed_up(server, translate, demo_pairs):
    texts = [
        " ".join(source for source, _ in demo_pairs[start : start + 9]) for start in range(150)
    ]
    with ThreadPoolExecutor(40) as pool:
        answers = list(
            pool.map(lambda text: call(f"{server.url}/translate", {"q": text, **EN_DE}), texts)
        )
    assert {status for status, _ in answers} == {200, 429}
    for (status, answer), expected in zip(answers, translate(texts), strict=True):
        assert status == 429 or answer["translatedText"] == expected


def long_request(server, demo_pairs, lines=1200):
    body = json.dumps(
        {
            "q": "\n".join(source for source, _ in demo_pairs[:lines]),
            **EN_DE,
            "alternatives": 10,
            "api_key": "first",
        }
    )
    connection = socket.create_connection(("127.0.0.1", server.port))
    headers = f"Host: localhost\r\nConnection: close\r\nContent-Length: {len(body)}"
    connection.sendall(f"POST /translate HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
    wait_until(lambda: metric(server, "queued_characters") > 0)
    return connection


def test_a_short_request_passes_a_long_one_whose_caller_then_leaves(server, translate, demo_pairs):
    translated = metric(server, "translated_characters")
    with long_request(server, demo_pairs):
        assert [
            call(f"{server.url}/translate", {"q": ONE, **EN_DE})[1]["translatedText"]
        ] == translate([ONE])
        assert metric(server, "queued_characters") > 0
    wait_until(lambda: metric(server, "requests_in_progress") == 0)
    assert metric(server, "translated_characters") == translated + len(ONE)
    assert metric(server, 'requests_total{route="/translate",status="499"}') == 1


def test_openapi_health_and_other_host_names(server):
    assert call(f"{server.url}/health") == (200, {"status": "ok"})
    paths = call(f"{server.url}/openapi.json")[1]["paths"]
    assert "target_lang" in json.dumps(paths["/v2/translate"])
    assert call(f"{server.url}/nothing") == (404, {"error": "Not Found"})
    assert call(f"{server.url}/languages", Host="other.example")[0] == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:1", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "https://friend.example", "Sec-Fetch-Site": "cross-site"}, 200),
        ({"Origin": "http://localhost:1", "Host": "localhost:1"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "moz-extension://1234"}, 200),
    ],
)
def test_only_a_named_site_may_send_a_form(server, headers, status):
    assert call(f"{server.url}/translate", b"q=A&source=en&target=de", **headers)[0] == status


def test_only_a_named_site_may_read_answers_and_refusals(server):
    def allowed(method, origin, **headers):
        url = f"{server.url}/v2/translate"
        response = urllib3.request(method, url, headers={"Origin": origin, **headers})
        return response.status, response.headers.get("Access-Control-Allow-Origin")

    asks = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert allowed("OPTIONS", friend := "https://friend.example", **asks) == (200, friend)
    assert allowed("POST", friend) == (400, friend)
    assert allowed("OPTIONS", "https://other.example", **asks) == (400, None)
    assert "Name one site" in error_of("serve", "--cors-origin=*", status=2)


def test_suggest_is_off_without_a_file(server):
    status, answer = call(f"{server.url}/suggest", {"q": "a", "s": "b", **EN_DE})
    assert (status, "--corrections" in answer["error"]) == (403, True)


def test_libretranslates_code_for_traditional_chinese():
    models = [Translator.load(relabelled(Path(), code, "en")) for code in ("zh", "zh_Hant")]
    service = Service(models, None, Limits())
    answers = [service.translate(Order([""], code, "en"), Task("")) for code in ("zt", "zh")]
    assert [answer.source for (answer,) in answers] == ["zh-Hant", "zh"]


def test_half_sent_headers_lose_their_connection_but_a_slow_answer_does_not(trained, demo_pairs):
    hasty = (
        "import mtkit.__main__ as m, mtkit.server.limits as x; x.ARRIVAL_SECONDS = 0.3; m.main()"
    )
    whole = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with serving("--model", trained, command=[sys.executable, "-c", hasty]) as server:
        for sent in (b"", whole[:-2], whole + whole[:-2]):
            with socket.create_connection(("127.0.0.1", server.port), 4) as connection:
                connection.sendall(sent)
                assert connection.makefile("rb").read().count(b"200 OK") == sent.count(whole)
        with long_request(server, demo_pairs, 600) as connection:
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" \n", []),
        ("\n One.  Two?\n\n  Three ", [("One.", " "), ("Two?", "\n\n  "), ("Three", " ")]),
        ("Dear Ann\nthanks", [("Dear Ann", "\n"), ("thanks", "")]),
        (f"{'a' * 40} \r\n  cat. C", [(f"{'a' * 40} cat.", " "), ("C", "")]),
        (f"{'a' * 40}\n- b", [("a" * 40, "\n"), ("- b", "")]),
        (f"{'a' * 40}\n\nb", [("a" * 40, "\n\n"), ("b", "")]),
        (f"{'a' * 121}\nb", [("a" * 121, "\n"), ("b", "")]),
    ],
)
def test_the_pages_sentences(text, expected):
    sentences = sentences_of(text, Direction("en", "de"), splits=True)
    assert [(each.text, each.after) for each in sentences] == expected
    assert "".join(each.original for each in sentences) == (text if expected else "")


@pytest.mark.parametrize(("name", "most_passages"), [("a.md", 0), ("a.txt", 1000), ("a.html", 500)])
def test_a_file_with_too_much_text_is_not_read_to_its_end(trained, name, most_passages):
    service = Service([Translator.load(trained)], None, Limits())
    content = f"<p>{'word ' * 200}.</p>\n\n".encode() * 2000
    with (
        mock.patch.object(Document, "add", autospec=True, side_effect=Document.add) as add,
        pytest.raises(Refusal, match="500,000 characters"),
    ):
        service.translate_file(content, name, Order([], "en", "de"), Task(""))
    assert add.call_count <= most_passages


def test_refused_files_do_not_pile_up_in_memory(server):
    body, kind = urllib3.encode_multipart_formdata({"file": ("a.pdf", bytes(4_000_000)), **EN_DE})
    sizes = []
    for _ in range(30):
        assert call(f"{server.url}/translate_file", body, **{"Content-Type": kind})[0] == 400
        sizes.append(psutil.Process(server.process.pid).memory_info().rss)
    assert sizes[-1] - sizes[4] < 50_000_000


def test_an_embedded_image_does_not_count_as_text():
    Limits().check_file(b"![A dog](data:image/png;base64,%s)" % (b"a+b/" * 900_000), "markdown")


def test_the_downloads_limits(monkeypatch):
    async def translate():
        return TranslatedFile("a", bytes(150_000_000), 1, [])

    async def fill():
        downloads = Downloads()
        await downloads.wait(token := downloads.start(translate, 1, None))
        with pytest.raises(Refusal, match="busy"):
            downloads.start(translate, 60_000_000, None)
        await asyncio.sleep(0.1)
        with pytest.raises(Refusal, match="expired"):
            downloads.job(token, None)
        for _ in range(FILES):
            downloads.start(asyncio.Future, 1, None)
        with pytest.raises(Refusal, match="busy"):
            downloads.start(translate, 1, None)

    monkeypatch.setattr("mtkit.server.limits.DOWNLOAD_SECONDS", 0.05)
    asyncio.run(fill())


def test_keys_a_glossary_the_log_and_sigterm(trained, demo_pairs):
    Path("keys").write_text("# ours\r\nfirst\r\nsecond \r\n")
    Path("terms").write_text("en\tde\ndog\tKöter\n", "utf-8")
    with serving("--model", trained, "--api-key-file=keys", "--glossary=terms") as server:
        text = "The dog sees 4711 secrets."
        statuses = [
            call(f"{server.url}/translate", {"q": text, **EN_DE, "api_key": key})[0]
            for key in (None, "# ours", "second")
        ]
        assert statuses == [403, 403, 200]
        assert (
            "Köter"
            in deepl.Translator("first", server_url=server.url)
            .translate_text(text, target_lang="DE")
            .text
        )
        with pytest.raises(deepl.AuthorizationException):
            deepl.Translator("third", server_url=server.url).get_usage()

        with long_request(server, demo_pairs, 300) as connection:
            server.process.send_signal(signal.SIGTERM)
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 200")
        assert server.process.wait(30) == 0
        assert server.process.stderr.read() == ""


def test_another_address_needs_keys_or_the_flag(trained, server):
    assert "--allow-anonymous" in error_of(
        "serve", "--model", trained, "--host", "0.0.0.0", status=2
    )
    assert "Choose another" in error_of("serve", "--model", trained, "--port", server.port)
