import hashlib
import random
from pathlib import Path

import pytest
from mirror import serve

from mtkit.data import download
from mtkit.data.description import Download
from mtkit.data.download import fetch, local_path
from mtkit.util.errors import MtkitError

CONTENT = random.Random(0).randbytes(10_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture(autouse=True)
def site(isolated, monkeypatch):
    monkeypatch.setattr(download, "RETRIES", download.RETRIES.new(backoff_factor=0))
    Path("site").mkdir()
    Path("site/a.tgz").write_bytes(CONTENT)


def at(server, name="a.tgz", **checksum):
    return Download(url=f"{server.url}/wmt/{name}", **checksum or {"sha256": SHA256})


def leave_partial(item, content):
    path = local_path(item, None)
    path.parent.mkdir(parents=True)
    path.with_name("a.tgz.part").write_bytes(content)


def test_it_resumes_through_redirects_errors_and_dropped_connections():
    with serve("site", drop_after=1500, failures=2) as server:
        assert fetch(at(server), None).read_bytes() == CONTENT
        assert [start for _, start in server.requests] == [0, 0, *range(0, 10_000, 1500)]
        fetch(at(server), None)
        assert len(server.requests) == 9


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize(
    "left", [CONTENT[:4000], b"junk", CONTENT, CONTENT * 2], ids=["part", "junk", "all", "more"]
)
def test_whatever_an_earlier_command_left(left, ranges):
    with serve("site", ranges=ranges) as server:
        leave_partial(at(server), left)
        assert fetch(at(server), None).read_bytes() == CONTENT
        assert server.requests[0] == ("a.tgz", len(left))


@pytest.mark.parametrize(
    ("fault", "starts"),
    [({"most": 2500}, [4000, 6500, 9000]), ({"shift": -96}, [4000]), ({"shift": 96}, [4000, 0])],
)
def test_a_server_may_send_another_range_than_was_asked_for(fault, starts):
    with serve("site", **fault) as server:
        leave_partial(at(server), CONTENT[:4000])
        assert fetch(at(server), None).read_bytes() == CONTENT
        assert [start for _, start in server.requests] == starts


def test_a_wrong_file_never_enters_the_cache():
    with serve("site") as server, pytest.raises(MtkitError, match="has the md5 checksum"):
        fetch(at(server, md5="0" * 32), None)
    assert not list(Path("cache").rglob("a.tgz*"))


def test_a_damaged_cache_is_not_trusted():
    with serve("site") as server:
        fetch(at(server), None).write_bytes(CONTENT[::-1])
        assert fetch(at(server), None).read_bytes() == CONTENT


def test_it_gives_up_when_it_gets_no_further():
    with (
        serve("site", drop_after=100, ranges=False) as server,
        pytest.raises(MtkitError, match=r"connection closed.*--mirror"),
    ):
        fetch(at(server), None)
    assert len(server.requests) == 4


def test_a_missing_file_is_not_tried_again():
    with serve("site") as server, pytest.raises(MtkitError, match=r"b\.tgz: HTTP Error 404"):
        fetch(at(server, "b.tgz"), None)
    assert len(server.requests) == 1


def test_the_proxy_is_used(monkeypatch):
    with serve("nothing") as origin, serve("site") as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert fetch(at(origin), None).read_bytes() == CONTENT
    assert not origin.requests


@pytest.mark.parametrize("kind", ["folder", "file", "http"])
def test_mirrors(kind):
    with serve("nothing") as origin, serve("site") as server:
        mirror = {"folder": "site", "file": Path("site").resolve().as_uri(), "http": server.url}
        assert fetch(at(origin), mirror[kind]).read_bytes() == CONTENT
        with pytest.raises(MtkitError, match="checksum"):
            fetch(at(origin, md5="0" * 32), mirror[kind])
    assert not origin.requests
    assert Path("site/a.tgz").read_bytes() == CONTENT


def test_it_waits_as_long_as_the_server_asks(monkeypatch):
    waits = []
    monkeypatch.setattr("urllib3.util.retry.time.sleep", waits.append)
    with serve("site", failures=1, retry_after=77) as server:
        assert fetch(at(server), None).read_bytes() == CONTENT
    assert 77 in waits
