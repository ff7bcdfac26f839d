"""An uploaded document gets the usual language codes, as one from translate-file does."""

from dataclasses import replace

from copying import ScriptedBackend
from support import ROOT

from mtkit import Translator
from mtkit.config.options import Options
from mtkit.server.limits import Limits
from mtkit.server.service import Order, Service
from mtkit.store.model import ModelSpec
from mtkit.util.progress import Task


def test_an_upload_does_not_get_the_models_own_code():
    model = ModelSpec.read(ROOT / "tests/released/0.1.0/adam/model")
    model = replace(model, config=model.config.model_copy(update={"target_language": "deu_Latn"}))
    translator = Translator(model, [lambda: ScriptedBackend(model.subwords, {})], Options())
    service, page = Service([translator], None, Limits(8, [])), b'<html lang="en"><p>A dog.</p>'
    file = service.translate_file(page, "a.html", Order([], "en", "de"), Task(""))
    assert b'lang="de"' in file.content
