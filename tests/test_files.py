"""Outputs keep to their sources' permissions, and nothing of the user's is lost."""

import os
import stat
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from mtkit.util import processes
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder, check_file_replaceable, make_folder, write_text
from mtkit.util.source import code_hash


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def file(name, permissions, text="old"):
    Path(name).write_text(text)
    Path(name).chmod(permissions)
    return Path(name)


@pytest.mark.parametrize(
    ("source", "replaced", "wanted"),
    [
        (0o644, None, 0o644),
        (0o444, None, 0o644),
        (0o777, None, 0o644),
        (0o640, None, 0o640),
        (0o600, None, 0o600),
        (0o644, 0o600, 0o600),
        (0o644, 0o775, 0o775),
        (0o600, 0o644, 0o600),
    ],
)
def test_a_file_keeps_its_mode_and_is_no_more_readable_than_its_source(source, replaced, wanted):
    if replaced:
        file("out", replaced)
    write_text(Path("out"), "new", like=file("source", source))
    assert (mode("out"), Path("out").read_text()) == (wanted, "new")


def test_a_folder_and_its_files_keep_their_modes():
    Path("out").mkdir(0o700)
    file("out/kept", 0o600)
    with atomic_folder(Path("out")) as folder:
        assert mode(folder) == 0o700
        (folder / "kept").write_text("new")
    assert (mode("out"), mode("out/kept")) == (0o700, 0o600)


def test_a_new_folder_is_no_more_readable_than_any_source():
    sources = [file("public", 0o644), file("private", 0o600)]
    with atomic_folder(Path("atomic"), sources):
        make_folder(Path("plain"), sources)
        make_folder(Path("open"), sources[0])
    assert [mode(name) for name in ("atomic", "plain", "open")] == [0o700, 0o700, 0o755]


def test_a_link_and_a_pipe_are_written_through():
    Path("link").symlink_to(file("target", 0o644))
    write_text(Path("link"), "new")
    assert Path("link").is_symlink()
    assert Path("target").read_text() == "new"

    os.mkfifo("pipe")
    writer = threading.Thread(target=write_text, args=(Path("pipe"), "piped"))
    writer.start()
    assert Path("pipe").read_text() == "piped"
    writer.join()
    assert Path("pipe").is_fifo()


def test_the_longest_name_can_be_written():
    write_text(path := Path("ä" * 127), "new")
    assert path.read_text() == "new"


def test_an_input_is_never_replaced():
    Path("link").symlink_to(source := file("source", 0o644))
    with pytest.raises(MtkitError, match="is read by this command"):
        check_file_replaceable(Path("link"), "--output", True, source)


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": 400, "cpu/cpu.cfs_period_us": 100}, 4),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 64),
    ],
)
def test_a_cpu_quota_is_read_under_both_versions_of_cgroups(monkeypatch, own, files, cores):
    for name, text in files.items():
        write_text(Path("cgroup", name), f"{text}\n")
    monkeypatch.setattr(processes, "_CGROUPS", Path("cgroup"))
    monkeypatch.setattr(processes, "_OWN_CGROUPS", file("own", 0o644, f"9:pids:/\n{own}\n"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert processes.core_count() == cores


def test_code_is_known_by_what_it_does():
    plain, worded, edited = (
        code_hash([file("code.py", 0o644, text)])
        for text in (
            "def f(x):\n    return x + 1\n",
            '"""Words."""\ndef f(x):\n    """More."""\n    return (x\n + 1)  # why\n',
            "def f(x):\n    return x + 2\n",
        )
    )
    assert plain == worded != edited


def test_a_private_folder_guards_what_is_made_from_its_files():
    with TemporaryDirectory(dir="/tmp") as name:  # pytest's own folders are private
        (public := Path(name)).chmod(0o755)
        (private := public / "private").mkdir(0o700)
        source = file(private / "text", 0o644)
        for output in (public / "outside", private / "beside"):
            write_text(output, "new", like=source)
        assert (mode(public / "outside"), mode(private / "beside")) == (0o600, 0o644)
