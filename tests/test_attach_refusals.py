"""What `whyoom attach` says when it cannot attach, and that it leaves the process alone."""

import ctypes
import os
import pwd
import shutil
import signal
import struct
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from attaching import attach, refusal, running, wait_until, watching
from harness import WHYOOM, call
from whyoom.attach import permissions, targets

WAITING = "import torch\nkept = torch.ones(1 << 20)\ninput('ready\\n')"
PR_CAPBSET_DROP, CAP_SYS_PTRACE, CAP_SYS_ADMIN, CAP_PERFMON = 24, 19, 21, 38


def without_tracing_rights():
    """For a child of the test. Root could trace even an undumpable process."""
    for right in CAP_SYS_PTRACE, CAP_SYS_ADMIN, CAP_PERFMON:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, right, 0, 0, 0)


def forbid_tracing():
    """For a child of the test: a filter fails ptrace() and process_vm_readv() with EPERM."""
    rules = [(0x20, 0, 0, 0), (0x15, 1, 0, 101), (0x15, 0, 1, 310)]
    rules += [(6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    libc = ctypes.CDLL(None)
    libc.prctl(38, 1, 0, 0, 0)
    libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0)


def switches(program):
    """They stay the same for as long as nothing wakes it."""
    process = psutil.Process(program.pid)
    wait_until(lambda: process.status() == psutil.STATUS_SLEEPING)
    return process.num_ctx_switches().voluntary


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["sh", "-c", "echo ready; read line"], "it is `sh`, not Python"),
        ([sys.executable, "-c", "input('ready\\n')"], "is Python, but has not imported PyTorch"),
    ],
)
def test_a_process_without_pytorch_is_not_even_woken(tmp_path, command, words):
    with running(tmp_path, "", command) as program:
        before = switches(program)
        assert words in refusal(tmp_path, program.pid)
        assert switches(program) == before
        program.ask()
        program.finish()
    assert f"there is no process {program.pid}" in refusal(tmp_path, program.pid)


def test_an_undumpable_process(tmp_path):
    source = "import ctypes\nctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\ninput('ready\\n')"
    with running(tmp_path, source, preexec_fn=without_tracing_rights) as program:
        before = switches(program)
        text = refusal(tmp_path, program.pid, preexec_fn=without_tracing_rights)
        assert "ptrace is not permitted, because it is undumpable" in text
        assert "`whyoom run`" in text
        assert switches(program) == before


@pytest.mark.slow
def test_a_process_that_can_be_looked_at_but_not_traced(tmp_path):
    """As under Yama, or in a container."""
    with running(tmp_path, WAITING) as program:
        before = switches(program)
        text = refusal(tmp_path, program.pid, preexec_fn=forbid_tracing)
        assert "ptrace is not permitted" in text
        assert switches(program) == before


@pytest.mark.parametrize(
    ("scope", "words"), [(1, "ptrace_scope is 1; run `sudo "), (3, "everyone; start the job")]
)
def test_yamas_setting_is_named(tmp_path, monkeypatch, scope, words):
    """A file stands in for the machine's setting."""
    (tmp_path / "scope").write_text(f"{scope}\n")
    process = psutil.Process()
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    uids = process.uids()._replace(effective=1000)
    monkeypatch.setattr(process, "uids", lambda: uids)
    assert words in permissions.why_not_permitted(process, tmp_path / "scope")


@pytest.mark.parametrize(
    ("tag", "words"),
    [
        ("39", "3.9, and whyoom needs"),
        ("313t", "3.13t, and whyoom needs"),
        (None, "any environment"),
    ],
)
def test_pytorch_for_another_python(tmp_path, tag, words):
    """The name of its file tells."""
    tag = tag or ("312" if sys.version_info.minor != 12 else "311")
    library = tmp_path / "torch" / f"_C.cpython-{tag}-x86_64-linux-gnu.so"
    library.parent.mkdir()
    library.write_bytes(b"\0")
    source = (
        f"import mmap\nfile = open({str(library)!r}, 'r+b')\nkept = mmap.mmap(file.fileno(), 1)"
    )
    with running(tmp_path, source + "\ninput('ready\\n')") as program:
        assert words in targets.examine(psutil.Process(program.pid)).refusal


@pytest.mark.parametrize(
    "words", [["1 2"], ["0"], ["--seconds", "-1", "x"], ["--seconds=nan", "x"]]
)
@pytest.mark.slow
def test_bad_numbers(tmp_path, words):
    done = call([*WHYOOM, "attach", *words], tmp_path)
    assert done.returncode == 2
    assert " is not " in done.stderr


@pytest.mark.slow
def test_a_process_that_is_stopped_traced_or_attached_to_already(tmp_path):
    with running(tmp_path, WAITING) as program:
        process = psutil.Process(program.pid)
        program.send_signal(signal.SIGSTOP)
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        assert "it is stopped" in refusal(tmp_path, program.pid)
        assert process.status() == psutil.STATUS_STOPPED
        program.send_signal(signal.SIGCONT)

        tracing = f"""
            import ctypes
            assert ctypes.CDLL(None).ptrace(0x4206, {program.pid}, None, None) == 0
            input("ready\\n")
        """
        if sys.version_info < (3, 14):
            with running(tmp_path / "tracer", tracing) as tracer:
                assert f"process {tracer.pid} is tracing it" in refusal(tmp_path, program.pid)

        with watching(tmp_path, program.pid, "-o", "first") as watcher:
            assert "another `whyoom attach`" in refusal(tmp_path, program.pid)
            watcher.send_signal(signal.SIGINT)
            assert watcher.wait() == 0
        program.ask()
        program.finish()


@pytest.mark.slow
def test_a_job_that_is_recorded_already(tmp_path):
    with running(tmp_path, WAITING, [*WHYOOM, "run", "-o", "run", "train.py"]) as program:
        assert f"`whyoom report --now {tmp_path / 'run'}`" in refusal(tmp_path, program.pid)
    source = """
        import torch, whyoom
        with whyoom.watch() as watch:
            input("ready\\n")
        print(bool(watch.report))
        input()
        with whyoom.watch() as watch:
            kept = torch.ones(1 << 20)
        print(watch.report.data["peak"]["bytes"])
    """
    with running(tmp_path, source) as program:
        assert "already being recorded" in refusal(tmp_path, program.pid)
        program.ask()
        attach(tmp_path, program.pid, "--seconds", "0")
        assert program.ask() == f"{4 << 20}\n"


@pytest.mark.slow
def test_a_process_that_cannot_be_reached_is_not_watched(tmp_path):
    source = """
        import os, signal, torch
        if not (child := os.fork()):
            os.kill(os.getpid(), signal.SIGSTOP)
        os.waitpid(child, os.WUNTRACED)
        input("ready\\n")
    """
    with running(tmp_path, source) as program:
        (child,) = psutil.Process(program.pid).children()
        run = attach(tmp_path, program.pid, "--seconds", "0")
    assert any(f"process {child.pid}: it is stopped" in text for text in run.report["unwatched"])


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="it starts a job as another user")
def test_root_attaches_to_another_users_job():
    nobody = pwd.getpwnam("nobody")
    source = f"import os, torch\nos.setgid({nobody.pw_gid})\nos.setuid({nobody.pw_uid})\n{WAITING}"
    # pytest's own folders are closed to other users, and so may whyoom's be.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        for part in "whyoom", "whyoom._probe":
            shutil.copytree(
                Path(find_spec(part).origin).parent, folder / "whyoom", dirs_exist_ok=True
            )
        with running(folder, source) as program:
            assert "the job writes there, as nobody" in refusal(folder, program.pid)
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            words = ["attach", "--seconds", "0", "-o", "run", str(program.pid)]
            search = {"PYTHONPATH": os.pathsep.join(sys.path)}
            done = call([sys.executable, "-S", "-m", "whyoom", *words], folder, search)
            assert "4 MiB  kept" in done.stdout, done.stderr
            assert {path.owner() for path in (folder / "run").iterdir()} == {"nobody"}
            program.ask()
            program.finish()
