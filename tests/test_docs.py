import inspect
import re

import pytest
from support import ROOT

from mtkit.cli.translate import translate
from mtkit.data.description import Cleaning
from mtkit.decoding.options import Options
from mtkit.training.recipe import Recipe

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


def test_every_option_of_translate_is_documented():
    text = (ROOT / "docs/translating.md").read_text("utf-8")
    assert [name for name in Options.model_fields if f"`{name}`" not in text] == []
    assert set(Options.model_fields) <= set(inspect.signature(translate).parameters)
