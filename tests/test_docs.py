import inspect
import re

import pytest
from commands_page import COMMANDS_PAGE, commands_page, keys
from support import PAGES, ROOT

from mtkit.cli.translate import translate
from mtkit.config.options import Options
from mtkit.config.recipe import Recipe
from mtkit.data.description import Cleaning, Description

SOURCES = ("mtkit", "tests", "benchmarks", "recipes")


def documented_defaults(page):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return dict(re.findall(r"^\| `([\w.]+)` \| (\S+) \|.*\|$", text, re.MULTILINE))


def shown(value):
    return "null" if value is None else str(value).lower()


def test_the_table_of_recipe_keys_is_the_codes():
    defaults = {key: shown(value) for key, value in Recipe(data="required").flat().items()}
    assert documented_defaults("training.md") == defaults


def test_the_cleaning_defaults_are_the_codes():
    defaults = {f"cleaning.{key}": shown(value) for key, value in Cleaning().flat().items()}
    assert defaults.items() <= documented_defaults("data.md").items()


def test_every_key_of_a_description_is_documented():
    text = (ROOT / "docs/data.md").read_text("utf-8")
    names = {key.rpartition(".")[2] for key, _ in keys(Description)}
    assert [name for name in names if not re.search(rf"[`.]{name}[`:]", text)] == []


def test_the_page_of_commands_is_the_codes():
    assert COMMANDS_PAGE.read_text("utf-8") == commands_page(), "run `make docs`"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert sorted(ROOT / name for name in listed) == PAGES[1:]


def test_the_named_modules_exist():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    names = re.findall(r"`([\w/]+\.(?:py|cpp|h))`", text)
    files = [path.as_posix() for top in SOURCES for path in (ROOT / top).rglob("*.*")]
    assert "native/csrc/search.cpp" in names
    assert [name for name in names if not any(x.endswith(f"/{name}") for x in files)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`\n]+`", "", page.read_text("utf-8"))  # code may show a link's syntax
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


def test_every_option_of_translate_is_documented():
    text = (ROOT / "docs/translating.md").read_text("utf-8")
    assert [name for name in Options.model_fields if f"`{name}`" not in text] == []
    assert set(Options.model_fields) <= set(inspect.signature(translate).parameters)
