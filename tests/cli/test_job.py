"""Translation at corpus size: resuming, and several processes."""

import signal
import sys
from pathlib import Path

import pytest
from support import error_of, finish, mtkit, start, wait_until

from mtkit.api import lines as job
from mtkit.util.files import exclusive, is_locked

PARTIAL = Path(".out.mtkit-partial/lines")


@pytest.fixture
def call(trained, demo_pairs, monkeypatch):
    monkeypatch.setenv("MTKIT_MODEL", str(trained))
    Path("in").write_text("".join(f"{source}\n" for source, _ in demo_pairs[:9000]))
    return ["translate", "in", "--sample", "--temperature=1.3"]


def lines_done():
    return PARTIAL.read_bytes().count(b"\n") - 1 if PARTIAL.exists() else 0


def test_two_devices_killed_twice_write_what_one_process_does(call):
    expected = mtkit(*call).out
    for number, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 143)):
        process, before = start(*call, "--devices=2", "--output=out"), lines_done()
        wait_until(lambda before=before: lines_done() > before, process)
        process.send_signal(number)
        finish(process, status)
        wait_until(lambda: not is_locked(PARTIAL.parent))
        assert sorted(x.name for x in Path().iterdir() if x.is_file()) == ["in"]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--standalone",
        "-m",
        "mtkit",
    ]
    assert "Resuming out after line" in finish(start(*call, "--output=out", command=torchrun)).err
    assert Path("out").read_text("utf-8") == expected
    assert not PARTIAL.exists()


@pytest.mark.parametrize(("change", "resumes"), [([], True), (["--seed=2"], False)])
def test_only_the_same_job_resumes(call, change, resumes, monkeypatch):
    call, results = [*call, "--nbest=2"], job.Job._results
    Path("in").write_text("The dog sees a cat.\n" * 30)
    monkeypatch.setattr(job, "_BLOCK_CHARACTERS", 100)

    def interrupted(self, translator, block, task):
        if block.before:
            raise KeyboardInterrupt
        return results(self, translator, block, task)

    with monkeypatch.context() as patch:
        patch.setattr(job.Job, "_results", interrupted)
        mtkit(*call, "--output=out", status=130)
    PARTIAL.write_bytes(PARTIAL.read_bytes()[:-5])  # as a kill may tear it
    assert ("after line 5" in mtkit(*call, *change, "--output=out").err) == resumes
    assert Path("out").read_text("utf-8") == mtkit(*call, *change).out


def test_one_output_has_one_writer_and_errors_name_it(call):
    with exclusive(PARTIAL.parent, ""):
        assert "Another job is writing out" in error_of(*call, "--output=out")
    assert "Error: /proc/out: " in finish(start(*call, "--output=/proc/out"), 1).err
    assert "no pipe" in error_of("translate", "--devices=2", status=2)


def test_no_file_of_the_users_is_lost_or_exposed(call):
    Path("in").write_text("The dog sees a cat.\n")
    Path("in").chmod(0o600)
    Path("out.partial").write_text("mine")
    mtkit(*call, "--output=out")
    assert Path("out.partial").read_text() == "mine"
    assert Path("out").stat().st_mode & 0o777 == 0o600
    assert "is read by this command" in error_of(*call, "--output=in", "--force")
    assert "takes one path" in error_of(*call, "--output=a", "--output=b", status=2)
