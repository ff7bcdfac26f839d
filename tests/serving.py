"""A server in a process of its own, on a free port of this machine."""

import json
import re
import shutil
import urllib.error
import urllib.request
from contextlib import contextmanager
from types import SimpleNamespace

from support import ROOT, start

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def serving(*arguments, **options):
    process = start("serve", "--port", 0, *arguments, **options)
    try:
        url = next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line)))
        yield SimpleNamespace(url=url, port=int(url.rpartition(":")[2]), process=process)
    finally:
        process.kill()
        process.communicate()


def relabelled(folder, source="de", target="en"):
    """Make a model that claims to translate in another direction."""
    model = shutil.copytree(ROOT / "tests/released/0.1.0/adam/model", folder / f"{source}-{target}")
    config = json.loads((model / "config.json").read_text())
    languages = {"source_language": source, "target_language": target}
    (model / "config.json").write_text(json.dumps(config | languages))
    return model


def call(url, body=None, **headers):
    """The status, and the answer: parsed if it is JSON."""
    if isinstance(body, dict):
        body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
    try:
        response = _DIRECT.open(urllib.request.Request(url, body, headers), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        content = response.read()
    return response.status, json.loads(content) if "json" in response.headers[
        "Content-Type"
    ] else content
