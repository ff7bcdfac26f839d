"""The page's jobs, in Chromium."""

import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from serving import call, serving
from support import wait_until

pytestmark = pytest.mark.skipif(
    not (shutil.which("chromium") and shutil.which("chromedriver")),
    reason="needs chromium and chromedriver",
)
DROP = """
const files = new DataTransfer();
files.items.add(new File([arguments[1]], arguments[0]));
document.body.dispatchEvent(new DragEvent("drop", {dataTransfer: files, bubbles: true}));
"""


def test_the_page(trained):
    Path("keys").write_text("secret")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "headless",
        "no-sandbox",
        "disable-background-networking",
        "no-proxy-server",
        "window-size=1100,800",
    ):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with (
        serving("--model", trained, "--api-key-file=keys") as server,
        webdriver.Chrome(options, service) as browser,
    ):

        def find(selector):
            return browser.find_element("css selector", selector)

        def texts(selector):
            return browser.execute_script(
                "return [...document.querySelectorAll(arguments[0])].map(x => x.textContent)",
                selector,
            )

        def type_in(text):
            find("#input").send_keys(Keys.CONTROL, "a")
            find("#input").send_keys(text)

        browser.get(server.url)
        wait_until(lambda: texts("#target option") == ["German"], timeout=20)
        type_in("The dog sees a small cat.")
        wait_until(lambda: "API key" in find("#status").text, timeout=20)
        find("#key").send_keys("secret")
        wait_until(lambda: find("#output").text == "Der Hund sieht eine kleine Katze.", timeout=20)
        assert len(texts("#alternatives li")) == 2

        for side in (
            "#output",
            "#mirror",
        ):  # alignment, by pointer from either side and by keyboard
            ActionChains(browser, duration=0).move_to_element(
                find(f"{side} span:nth-child(2)")
            ).perform()
            assert {"dog", "Hund"} <= set(texts(".marked"))
        find("#input").send_keys(Keys.TAB)
        browser.switch_to.active_element.send_keys(Keys.ARROW_RIGHT * 3)
        assert {"sees", "sieht"} <= set(texts(".marked"))

        type_in('<img src=x onerror="document.title=1"> The dog sees 4711 cats.')
        wait_until(
            lambda: (
                "4711" in "".join(texts("#warnings li"))
                and "cats" in find("#input").get_property("value")
            ),
            timeout=20,
        )
        assert "<img src=x" in find("#output").text
        assert (browser.title, texts("img")) == ("mtkit", [])

        browser.execute_script(DROP, "a.md", "# The dog sees a cat.\n")
        wait_until(lambda: find("#download").text == "Download a.de.md", timeout=20)
        assert call(find("#download").get_property("href"))[1] == b"# Der Hund sieht eine Katze.\n"
        Path("b.srt").write_text("no subtitles")
        find("#file").send_keys(str(Path("b.srt").resolve()))
        wait_until(lambda: find("#status").text.startswith("b.srt"), timeout=20)

        type_in("כלב רואה חתול")
        assert find("#input").value_of_css_property("direction") == "rtl"
        metrics = {"width": 340, "height": 640, "deviceScaleFactor": 2, "mobile": True}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        assert browser.execute_script("return document.documentElement.scrollWidth") == 340
        assert find("#output").location["y"] > find("#input").location["y"]
        loaded = browser.execute_script(
            "return performance.getEntriesByType('resource').map(x => x.name)"
        )
        assert all(url.startswith(server.url) for url in loaded)
