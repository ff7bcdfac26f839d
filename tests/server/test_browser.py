"""The page in Chromium. A proxy stands between it and the server, and fails on demand."""

import json
import os
import shutil
import threading
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from serving import call, relabelled, serving
from support import wait_until

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(
    not ((CHROMIUM and DRIVER) or os.environ.get("CI")),
    reason="needs chromium and chromedriver: make browser",
)
ONE, EINS = "The dog sees a small cat.", "Der Hund sieht eine kleine Katze."
TWO, ZWEI = "The dog sees a cat.", "Der Hund sieht eine Katze."
SRT = "1\n00:00:01,000 --> 00:00:03,000\n{}\n"
DROP = """
const files = new DataTransfer();
for (const [name, content] of Object.entries(arguments[0])) {
  files.items.add(new File([content], name));
}
document.body.dispatchEvent(new DragEvent("drop", {dataTransfer: files, bubbles: true}));
"""


class Proxy(BaseHTTPRequestHandler):
    """A path's fault is a status, 0 to hang up as a stopped server does, or an event to await."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.faults.get(self.path.split("/")[1])
        self.server.seen.append((self.path, body))
        if isinstance(fault, threading.Event):
            fault.wait(30)
        elif fault is not None:
            return fault and self.send_error(fault)  # in HTML
        connection = HTTPConnection("127.0.0.1", self.server.upstream)
        connection.request(self.command, self.path, body, self.headers)
        with connection.getresponse() as response, suppress(ConnectionError):
            self.send_response_only(response.status)
            for header in response.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(response.read())
        return connection.close()

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Page:
    def __init__(self, browser, proxy):
        self.browser, self.run = browser, browser.execute_script
        self.faults, self.seen = proxy.faults, proxy.seen
        self.url = f"http://127.0.0.1:{proxy.server_port}/"

    def open(self):
        self.browser.get(self.url)
        self.wait("#target option", "German")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(x => x.textContent)"
        return self.run(script, selector)

    def wait(self, selector, part):
        try:
            wait_until(lambda: part in "".join(self.texts(selector)), timeout=30)
        except AssertionError:
            pytest.fail(f"No {part!r} in {selector}: {self.texts('#status, #files, #output')}")

    def press(self, *keys):
        self.browser.switch_to.active_element.send_keys(*keys)

    def paste(self, text):
        self.find("#input").click()
        self.run("return navigator.clipboard.writeText(arguments[0])", text)
        self.press(Keys.CONTROL, "av")

    def finish(self):
        wait_until(self.find("#copy").is_enabled, timeout=30)
        return self.texts("#output")[0]

    def translate(self, text):
        self.paste(text)
        return self.finish()

    def value(self, selector):
        return self.find(selector).get_property("value")

    def has_focus(self, selector):
        return self.run("return document.activeElement.matches(arguments[0])", selector)

    def marked(self):
        return set(self.run("return [...CSS.highlights.get('word') ?? []].map(String)"))

    def download(self, name):
        behaviour = {"behavior": "allow", "downloadPath": str(Path.cwd())}
        self.browser.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        self.wait("#files", f"Download {name}")
        self.browser.find_element("link text", f"Download {name}").click()
        wait_until(lambda: Path(name).exists() and Path(name).stat().st_size, timeout=30)
        return Path(name).read_text("utf-8")


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "keys").write_text("secret")
    options = ["--api-key-file", folder / "keys", "--corrections", folder / "corrections.jsonl"]
    with serving("--model", trained, relabelled(folder), *options) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "CI must run these tests: make browser"
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    flags = (
        "headless disable-gpu disable-background-networking no-proxy-server window-size=1100,800"
    )
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as browser:
        permissions = ["clipboardReadWrite", "clipboardSanitizedWrite"]
        browser.execute_cdp_cmd("Browser.grantPermissions", {"permissions": permissions})
        yield browser


@pytest.fixture
def page(browser, server):
    """Each test has a port of its own, so the browser keeps nothing from another."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.upstream, proxy.faults, proxy.seen = server.port, {}, []
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        page = Page(browser, proxy)
        page.open()
        page.find("#key").send_keys("secret")
        yield page
        proxy.shutdown()


def test_words_are_linked_by_pointer_and_by_keyboard(page):
    assert page.translate(f"{TWO} {ONE}") == f"{ZWEI} {EINS}"
    for pane, start in (("#output", 4), ("#mirror", 4)):
        box = page.run(
            f"const range = new Range(), text = document.querySelector('{pane} span').firstChild;"
            f"range.setStart(text, {start}); range.setEnd(text, {start + 3});"
            "return range.getBoundingClientRect().toJSON()"
        )
        pointer = ActionChains(page.browser, duration=0)
        pointer.w3c_actions.pointer_action.move_to_location(int(box["x"] + 5), int(box["y"] + 5))
        page.run("CSS.highlights.clear()")
        pointer.perform()
        assert {"dog", "Hund"} <= page.marked()
    page.press(Keys.TAB)
    page.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT * 5)
    assert {"small", "kleine"} <= page.marked()


def test_text_stays_text_and_nothing_comes_from_elsewhere(page):
    assert "<img src=x" in page.translate('<img src=x onerror="document.title=1"> The 4711 dogs.')
    page.find("#warnings button").click()
    page.run(DROP, {"<img src=x>.pdf": "a"})
    page.wait("#files", "<img src=x>.pdf: this kind")
    assert (page.browser.title, page.texts("img")) == ("mtkit", [])
    loaded = page.run("return performance.getEntriesByType('resource').map(x => x.name)")
    assert all(url.startswith(page.url) for url in loaded)


def test_a_narrow_screen_and_text_from_right_to_left(page):
    page.paste("כלב רואה חתול")
    assert page.find("#input").value_of_css_property("direction") == "rtl"
    metrics = {"width": 340, "height": 640, "deviceScaleFactor": 2, "mobile": True}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    width = page.run("return document.documentElement.scrollWidth")
    is_stacked = page.find("#output").location["y"] > page.find("#input").location["y"]
    page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert (width, is_stacked) == (340, True)


def test_a_key_in_a_long_text_costs_one_sentence(page):
    assert page.translate(f"{ONE} {TWO}\n" * 2170) == f"{EINS} {ZWEI}\n" * 2170
    assert len(page.texts(".text *")) == 2 * 4340  # an element for each sentence, none for a word
    page.seen.clear()
    page.press("A")
    page.finish()
    assert [json.loads(body)["q"] for path, body in page.seen if path == "/translate"] == [["A"]]


@pytest.mark.parametrize("length", [145_000, 1_450_000])
def test_a_paste_over_the_limit_is_refused_at_once(page, length):
    page.translate(ONE)
    page.seen.clear()
    page.paste("a dog" * (length // 5))
    page.wait("#status", f"{length:,} characters are more than the 100,000")
    assert "as a file" in page.find("#status").text
    assert (page.value("#input"), page.texts("#output"), page.seen) == (ONE, [EINS], [])


def test_a_message_is_on_the_screen_beside_a_long_text(page):
    page.faults["translate"] = 502
    page.paste(f"{ONE}\n" * 200)
    page.wait("#status", "502")
    for height in (0, 9999):
        page.run(f"scrollTo(0, {height})")
        box = page.run("return document.querySelector('#status').getBoundingClientRect().toJSON()")
        assert 0 <= box["top"] < box["bottom"] <= page.run("return innerHeight")


@pytest.mark.parametrize(
    ("fault", "message"), [(0, "cannot be reached"), (502, "is down (status 502)"), (429, "busy")]
)
def test_a_failure_is_named_and_keeps_the_text_and_passes(page, fault, message):
    page.translate(ONE)
    page.faults["translate"] = fault
    page.paste(TWO)
    page.wait("#status", message)
    assert (page.value("#input"), page.texts("#output")) == (TWO, [EINS])
    page.faults.clear()
    assert (page.finish(), page.texts("#status")) == (ZWEI, [""])


@pytest.mark.parametrize("fault", [0, 500])
def test_the_menus_fill_once_the_languages_load(page, fault):
    page.faults["languages"] = fault
    page.browser.refresh()
    page.wait("#status", "Trying again")
    page.paste(ONE)
    page.faults.clear()
    assert (page.finish(), page.texts("#target option")) == (EINS, ["German"])


def test_copy_waits_for_the_new_translation_and_gives_plain_text(page):
    page.translate(ONE)
    page.faults["translate"] = answer = threading.Event()
    page.paste(f"{TWO}\n\n{ONE}")
    assert not page.find("#copy").is_enabled()
    answer.set()
    page.finish()
    page.find("#copy").click()
    assert page.run("return navigator.clipboard.readText()") == f"{ZWEI}\n\n{EINS}"
    assert page.run("return navigator.clipboard.read().then(x => x[0].types)") == ["text/plain"]


def test_a_finished_file_leaves_the_focus_alone(page):
    page.faults["translate_file"] = answer = threading.Event()
    page.run(DROP, {"a.txt": ONE})
    page.paste(TWO)
    answer.set()
    page.wait("#files", "Download a.de.txt")
    assert page.has_focus("#input")


def test_each_of_several_files_has_its_download_and_warnings(page):
    page.run(DROP, {"a.txt": ONE, "b.md": f"{TWO}\n\nThe dog sees 4711 cats.\n"})
    Path("c.txt").write_text(TWO)
    page.find("#file").send_keys(str(Path("c.txt").resolve()))
    assert [page.download(name) for name in ("a.de.txt", "c.de.txt")] == [EINS, ZWEI]
    assert page.download("b.de.md").startswith(ZWEI)
    assert any(x.startswith("line 3:") for x in page.texts("#files > :nth-child(2) li"))


def test_a_download_outlives_the_servers_link(page):
    page.run(DROP, {"a.txt": ONE})
    page.wait("#files", "Download")
    page.faults["download_file"] = 404
    assert (page.download("a.de.txt"), page.browser.current_url) == (EINS, page.url)


def test_a_file_waits_for_a_busy_server(page):
    page.faults["translate_file"] = 429
    page.run(DROP, {"a.txt": ONE})
    page.wait("#files", "busy")
    page.faults.clear()
    assert page.download("a.de.txt") == EINS


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("empty.txt", 0, "is empty"),
        ("paper.pdf", 1, "cannot be translated. Save it as .docx"),
        ("large.txt", 1_000_001, "at most 5 MB. Split it"),
        ("long.txt", 100_100, "500,000 characters of text. Split it"),
    ],
)
def test_a_refused_file_is_told_the_cause_and_a_remedy(page, name, words, message):
    Path(name).write_text("word " * words)
    page.find("#file").send_keys(str(Path(name).resolve()))
    page.wait("#files .error", message)
    assert not page.texts("#files a")


def test_a_files_name_changes_only_in_its_language(page):
    page.run(DROP, {"My Film (2020).en.srt": SRT.format(ONE)})
    assert page.download("My Film (2020).de.srt") == SRT.format(EINS)


def test_hard_wrapped_text_is_translated_by_sentence(page):
    wrapped = f"{TWO} {TWO} The dog sees\na small cat.\n\n{TWO}"
    assert page.translate(wrapped) == f"{ZWEI} {ZWEI} {EINS}\n\n{ZWEI}"
    assert page.texts("#mirror") == [f"{wrapped}\n"]


def test_a_reload_keeps_the_text_and_the_languages(page):
    page.translate(ONE)
    page.find("#swap").click()
    before = page.finish()
    page.browser.refresh()
    assert page.finish() == before
    assert [page.value(x) for x in ("#input", "#source", "#target")] == [EINS, "de", "en"]
    page.find("#source").send_keys("Detect")
    page.wait("#status", "Detected: German")


def test_a_wrong_key_is_refused_but_not_a_trailing_space(page):
    page.find("#key").send_keys("x")
    page.paste(ONE)
    page.wait("#status", "The API key is not valid.")
    page.find("#key").send_keys(Keys.BACKSPACE, " ")
    assert page.finish() == EINS


def test_a_sentence_is_corrected_by_keyboard_alone(page, server):
    source, better = "A man sees the old dog.", "Ein Herr erblickt den alten Hund."
    page.translate(f"{ONE} {source}")
    page.press(Keys.TAB)
    page.press(Keys.DOWN, Keys.DOWN, Keys.ENTER)
    assert page.find("#editor").accessible_name == "Correct this sentence"
    assert (page.texts("#original"), page.has_focus("#correction")) == ([source], True)
    page.faults["suggest"] = 502
    page.press(Keys.CONTROL, "a")
    page.press(better, Keys.ENTER)
    page.wait("#saving", "is down")
    page.faults.clear()
    page.wait("#status", "Saved")
    wait_until(lambda: page.has_focus("#output [role=button]:nth-child(2)"), timeout=30)
    assert page.texts("#output .remembered") == [better]

    asked = {"q": f"{source} {ONE}", "source": "en", "target": "de", "api_key": "secret"}
    assert call(f"{server.url}/translate", asked)[1]["translatedText"] == f"{better} {EINS}"
    page.browser.refresh()
    page.finish()
    assert page.texts("#output .remembered") == [better]
    page.translate("A man sees the old cat.")
    assert page.find("#output .near").get_property("title").startswith("Like one in the memory")


def test_an_alternative_is_picked_and_saved(page):
    first = page.translate("Today a woman has found the old book.")
    page.find("#output span").click()
    page.press(Keys.ESCAPE)
    assert not page.find("#editor").is_displayed()
    page.find("#output span").click()
    other = page.find("#alternatives button").text
    page.find("#alternatives button").click()
    page.find("#save").click()
    page.wait("#status", "Saved")
    page.browser.refresh()
    assert page.finish() == other != first


def test_a_doubtful_sentence_is_marked(page):
    page.translate(f"{ONE} The dog sees 4711 cats.")
    assert page.texts("#output .doubtful") == page.texts("#output span")[1:]
    assert "4711" in page.find("#output .doubtful").get_property("title")
    assert "4711" in page.find("#warnings").text
