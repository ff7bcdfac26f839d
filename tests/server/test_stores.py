"""DeepL's glossaries and documents, through its own client."""

import io
from pathlib import Path
from urllib.parse import urlencode

import deepl
import pytest
from deepl.api_data import MultilingualGlossaryDictionaryEntries
from serving import call, serving
from support import wait_until

from mtkit.server import limits
from mtkit.server.glossaries import Glossaries, Glossary, parse_terms
from mtkit.server.limits import Refusal

EN_DE = {"source_lang": "EN", "target_lang": "DE"}
SRT = "1\n00:00:01,000 --> 00:00:03,000\n{}\n"


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    (folder / "keys").write_text("ours\ntheirs\n")
    (folder / "terms").write_text("dog\tWauwau\ncat\tMieze\n")
    options = [f"--api-key-file={folder}/keys", f"--glossary={folder}/terms"]
    with serving("--model", trained, *options, f"--glossary-dir={folder}/glossaries") as running:
        running.glossaries = folder / "glossaries"
        yield running


@pytest.fixture
def clients(server):
    return [deepl.DeepLClient(key, server_url=server.url) for key in ("ours", "theirs")]


def test_what_weblate_asks_first(server):
    def get(path):
        return call(server.url + path, Authorization="DeepL-Auth-Key ours")[1]

    pairs = get("/v2/glossary-language-pairs")
    assert pairs == {"supported_languages": [{"source_lang": "en", "target_lang": "de"}]}
    for resource in ("translate_text", "glossary"):
        languages = get(f"/v3/languages?resource={resource}")
        uses = [(x["lang"], x["usable_as_source"], x["usable_as_target"]) for x in languages]
        assert uses == [("en", True, False), ("de", False, True)]
    assert get("/v3/languages?resource=write") == []
    assert call(f"{server.url}/v3/glossaries") == (
        403,
        {"message": "This server needs an API key."},
    )


def test_a_glossary_is_used_and_belongs_to_its_key(server, clients):
    ours, theirs = clients
    glossary = ours.create_glossary("Pets", "EN", "DE", {"dog": "Köter"})
    assert (glossary.name, glossary.entry_count, glossary.ready) == ("Pets", 1, True)
    text = ours.translate_text("The dog sees a cat.", glossary=glossary, **EN_DE).text
    assert ("Köter" in text, "Mieze" in text) == (True, True)  # the server's own terms still hold
    assert "Wauwau" in ours.translate_text("The dog sees a cat.", **EN_DE).text
    assert ours.get_glossary_entries(glossary) == {"dog": "Köter"}
    assert [each.glossary_id for each in ours.list_glossaries()] == [glossary.glossary_id]
    after_a_restart = Glossaries(server.glossaries).get("ours", glossary.glossary_id)
    assert after_a_restart.dictionaries == {"en-de": {"dog": "Köter"}}

    assert theirs.list_glossaries() == theirs.list_multilingual_glossaries() == []
    for attempt in (
        theirs.get_glossary,
        theirs.get_glossary_entries,
        theirs.delete_glossary,
        lambda it: theirs.update_multilingual_glossary_name(it, "Mine"),
        lambda it: theirs.translate_text("The dog.", glossary=it, **EN_DE),
        lambda _: ours.get_glossary("*"),
    ):
        with pytest.raises(deepl.DeepLException, match="no such glossary"):
            attempt(glossary.glossary_id)
    ours.delete_glossary(glossary)
    assert ours.list_glossaries() == []


def test_a_multilingual_glossary_is_changed(clients):
    client, dictionary = clients[0], MultilingualGlossaryDictionaryEntries

    def entries():
        found = client.get_multilingual_glossary_entries(glossary, "en", "de")
        return deepl.convert_tsv_to_dict(found.dictionaries[0].entries)

    both = [dictionary("en", "de", {"dog": "Köter"}), dictionary("en", "fr", {"dog": "chien"})]
    glossary = client.create_multilingual_glossary("Pets", both).glossary_id
    client.update_multilingual_glossary_dictionary(glossary, dictionary("en", "de", {"a": "b"}))
    assert entries() == {"dog": "Köter", "a": "b"}
    new = dictionary("en", "de", {"dog": "Rüde"})
    assert client.replace_multilingual_glossary_dictionary(glossary, new).entry_count == 1
    assert "Rüde" in client.translate_text("The dog sees a cat.", glossary=glossary, **EN_DE).text
    assert client.update_multilingual_glossary_name(glossary, "Dogs").name == "Dogs"
    client.delete_multilingual_glossary_dictionary(glossary, source_lang="en", target_lang="de")
    with pytest.raises(deepl.DeepLException, match="no terms for en-de"):
        client.translate_text("The dog.", glossary=glossary, **EN_DE)
    client.delete_multilingual_glossary(glossary)


def test_dictionaries_in_a_form_as_the_node_client_sends_them(server, clients):
    fields = {"source_lang": "en", "target_lang": "de", "entries": "a\tb\nc\td"}
    form = urlencode({"name": "a"} | {f"dictionaries[0].{x}": fields[x] for x in fields}).encode()
    status, made = call(f"{server.url}/v3/glossaries", form, Authorization="DeepL-Auth-Key ours")
    assert (status, made["dictionaries"][0]["entry_count"]) == (201, 2)
    clients[0].delete_glossary(made["glossary_id"])


def test_entries_as_files_hold_them():
    rows = '\ufeffdog,"Hund, der"\r\n\r\n cat ,Katze,EN,de\r\ncat,chat,en,fr\r\nman,Mann,,\r\n'
    terms = {"dog": "Hund, der", "cat": "Katze", "man": "Mann"}
    assert parse_terms(rows, "csv", "en-de") == terms
    assert parse_terms('"a\tb"', "tsv", "en-de") == {'"a': 'b"'}
    for wrong in ("a\tb\nc", "a\tb\nc\t ", "a\tb\nc\td\te", "a\tb\na\tc"):
        with pytest.raises(Refusal, match="line 2"):
            parse_terms(wrong, "tsv", "en-de")


def test_the_glossaries_limits(monkeypatch):
    def save(key, size=1):
        store.save(key, Glossary(name="a", dictionaries={"en-de": {"a": "b" * size}}))

    monkeypatch.setattr(limits, "GLOSSARIES", 1)
    monkeypatch.setattr(limits, "STORED_BYTES", 25_000)
    store = Glossaries(Path("glossaries"))
    save("one")
    for key, size, status in (("one", 1, 456), ("two", 20_000, 456), ("two", 2_000_000, 413)):
        with pytest.raises(Refusal) as refusal:
            save(key, size)
        assert refusal.value.status == status
    save("two")
    store.save("one", next(store.all("one")))  # a change needs no more room


def test_a_document_is_fetched_once_and_by_its_key_alone(server, clients):
    ours, theirs = clients
    glossary = ours.create_glossary("Pets", "EN", "DE", {"dog": "Köter"})
    Path("film.srt").write_text(SRT.format("The dog sees a book."))
    status = ours.translate_document_from_filepath("film.srt", "de.srt", glossary=glossary, **EN_DE)
    ours.delete_glossary(glossary)
    assert Path("de.srt").read_text("utf-8") == SRT.format("Der Köter sieht ein Buch.")
    assert status.billed_characters == 20

    handle = ours.translate_document_upload(b"The man.", filename="a.txt", target_lang="DE")
    token, guess = (
        handle.document_id + handle.document_key,
        deepl.DocumentHandle(handle.document_id, "a"),
    )
    assert call(f"{server.url}/download_file/{token}/a.txt")[0] == 404
    for client, each in ((theirs, handle), (ours, guess)):
        for attempt in (client.translate_document_get_status, client.translate_document_download):
            with pytest.raises(deepl.DeepLException, match="Not found"):
                attempt(each)
    wait_until(lambda: ours.translate_document_get_status(handle).done)
    ours.translate_document_download(handle, output := io.BytesIO())
    assert output.getvalue().startswith(b"Der Mann")
    with pytest.raises(deepl.DeepLException, match="Not found"):
        ours.translate_document_download(handle)
    with pytest.raises(deepl.DeepLException, match="keeps its format"):
        ours.translate_document_from_filepath("film.srt", "film.docx", **EN_DE)
    with pytest.raises(deepl.DeepLException, match="cannot be translated"):
        ours.translate_document_upload(b"%PDF", filename="a.pdf", **EN_DE)
