"""A contained job's status and signals are its own, and no death leaves anything behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from harness import WHYOOM, call, write_script
from whyoom.errors import WhyoomError
from whyoom.launch.sandbox import Sandbox

# Prints its own number and a daemon's.
JOB = "echo > made; echo > /dev/shm/whyoom-made; setsid sleep 600 & echo $$ $!; read line"
OWNER = f"""
import subprocess
from whyoom.launch.sandbox import Sandbox
with Sandbox() as sandbox:
    subprocess.run(sandbox.command(["sh", "-c", {JOB!r}]))
"""


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_dead(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_started_process_is_the_job(tmp_path):
    with Sandbox() as sandbox:
        assert sandbox.folder.parent.stat().st_mode & 0o777 == 0o700
        assert call(sandbox.command(["sh", "-c", "exit 3"]), tmp_path).returncode == 3
        missing = call(sandbox.command(["./absent"]), tmp_path)
        assert (missing.returncode, "cannot run ./absent" in missing.stderr) == (127, True)
        script = "echo $$; kill -STOP $$; echo > made; echo on; exec sleep 600"
        options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "start_new_session": True}
        with subprocess.Popen(sandbox.command(["sh", "-c", script]), **options) as job:
            assert int(job.stdout.readline()) == job.pid
            assert os.WIFSTOPPED(os.waitpid(job.pid, os.WUNTRACED)[1])
            job.send_signal(signal.SIGCONT)
            assert job.stdout.readline() == b"on\n"
            os.killpg(job.pid, signal.SIGTERM)
        assert (job.returncode, [*sandbox.changes()]) == (-signal.SIGTERM, [tmp_path / "made"])


@pytest.mark.parametrize("victims", ["", "job", "owner", "supervisor", "owner supervisor"])
def test_nothing_outlives_any_death(tmp_path, victims):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OWNER], cwd=tmp_path, **pipes) as started:
        job, daemon = (psutil.Process(int(pid)) for pid in started.stdout.readline().split())
        owner = psutil.Process(started.pid)
        (supervisor,) = set(owner.children()) - {job}
        scratch = [Path(folder) for folder in supervisor.cmdline()[3:5]]
        with Sandbox():
            assert all(folder.exists() for folder in scratch)
        named = {"job": job, "owner": owner, "supervisor": supervisor}
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for name in victims.split():
                act(named[name])
        if not victims:
            started.stdin.close()
        until(lambda: all(map(is_dead, (job, daemon, owner, supervisor))))
    if victims == "owner supervisor":
        with Sandbox():
            pass
    assert not any(path.exists() for path in (*scratch, tmp_path / "made"))
    assert not os.path.exists("/dev/shm/whyoom-made")


def test_changes_are_not_guessed_once_the_supervisor_is_dead():
    with Sandbox() as sandbox:
        os.kill(int(sandbox.command([])[-1]), signal.SIGKILL)
        with pytest.raises(WhyoomError, match="supervisor was killed"):
            sandbox.changes()


def test_a_program_that_cannot_be_contained_runs_only_on_request(tmp_path):
    """A process has one tracer at most, so within a sandbox the kernel refuses another."""
    write_script(tmp_path, "print('ran')")
    with Sandbox() as outer:
        command = outer.command([*WHYOOM, "fit", "--gpu", "T4", "train.py"])
        refused = call(command, tmp_path)
        insisted = call(command, tmp_path, {"WHYOOM_UNCONTAINED": "1"})
    _limits, refusal = refused.stderr.splitlines()
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "ptrace" in refusal and "WHYOOM_UNCONTAINED=1" in refusal
    assert (insisted.stdout, "your real files" in insisted.stderr) == ("ran\n", True)
