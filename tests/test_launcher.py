"""Whatever happens to the launcher or around it, the job fares as it would under `python`."""

import ast
import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from harness import ENVIRONMENT, WHYOOM, call, record, whyoom, write_script

RECORDING = Path(__file__).with_name("recordings") / "format-1"
# Passes a leak's recording off as its own, and lives until the launcher has looked at it.
SURROUNDINGS = f"""
    import glob, os, shutil, signal, time
    seen = [os.path.exists(f"/proc/self/fd/{{number}}") for number in range(8)]
    seen += [signal.getsignal(signal.SIGCHLD), signal.pthread_sigmask(signal.SIG_BLOCK, [])]
    if folder := os.environ.get("WHYOOM_FOLDER"):
        shutil.copy(glob.glob("{RECORDING}/*.whyoom")[0], folder)
        saves = set()
        while len(saves) < 3:
            saves.update(map(os.path.getmtime, glob.glob(folder + "/*.launch")))
            time.sleep(0.05)
    open("seen", "w").write(str(seen))
    raise SystemExit(3)
"""


def close_all():
    os.closerange(0, 3)


def fill_stderr():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 2)


def break_stderr_and_ignore_children():
    reader, writer = os.pipe()
    os.close(reader)
    os.dup2(writer, 2)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


@pytest.mark.parametrize("prepare", [close_all, fill_stderr, break_stderr_and_ignore_children])
def test_the_job_and_its_status_survive(tmp_path, prepare):
    run = record(tmp_path, SURROUNDINGS, "--html", "page.html", preexec_fn=prepare)
    assert (run.status, run.out) == (3, "") and run.findings
    assert (tmp_path / "page.html").exists()
    seen = (tmp_path / "seen").read_text()
    assert call([sys.executable, "train.py"], tmp_path, preexec_fn=prepare).returncode == 3
    assert seen == (tmp_path / "seen").read_text()


@pytest.mark.parametrize("prepare", [close_all, break_stderr_and_ignore_children])
def test_the_probes_last_word_harms_nothing(tmp_path, prepare):
    source = """
        import os, signal
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        results = [open("results", "a") for _ in range(3)]
        os.rename("run", "moved"); os.symlink("no/where", "run")
        import torch
    """
    run = record(tmp_path, source, preexec_fn=prepare)
    assert (run.status, (tmp_path / "results").read_text()) == (0, "")
    assert not run.report["processes"]


def test_a_fault_of_our_own_costs_only_the_report(tmp_path):
    write_script(tmp_path / "site", "raise RuntimeError('half installed')", "rich.py")
    write_script(tmp_path, SURROUNDINGS)
    done = whyoom(tmp_path, "run", "train.py", env={"PYTHONPATH": str(tmp_path / "site")})
    (line,) = done.stderr.splitlines()
    assert done.returncode == 3 and "half installed" in line and "whyoom-runs/" in line


def await_end(processes):
    deadline = time.monotonic() + 120
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, process.cmdline()
                time.sleep(0.05)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_killed_launcher_leaves_only_daemons(tmp_path, send):
    """The rank has a session of its own, as under torchrun, and maps PyTorch only afterwards."""
    source = """
        import mmap, subprocess, sys, time
        if sys.argv[1:]:
            open("go").read()
            with open("libtorch_cpu.so", "rb") as file:
                library = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        else:
            subprocess.Popen([sys.executable, "train.py", "rank"], start_new_session=True)
            print(subprocess.Popen(["sleep", "200"], start_new_session=True).pid, flush=True)
        time.sleep(200)
    """
    write_script(tmp_path, source)
    write_script(tmp_path, "code", "libtorch_cpu.so")
    os.mkfifo(tmp_path / "go")
    command = [*WHYOOM, "run", "--", "sh", "-c", f"{shlex.quote(sys.executable)} train.py; true"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=ENVIRONMENT, stdout=subprocess.PIPE, start_new_session=True
    ) as launcher:
        daemon = psutil.Process(int(launcher.stdout.readline()))
        family = set(psutil.Process(launcher.pid).children(recursive=True)) - {daemon}
        (watchdog,) = [process for process in family if "whyoom-watchdog" in process.cmdline()]
        send(launcher.pid, signal.SIGKILL)
    (tmp_path / "go").write_text("")
    await_end(family - {watchdog})
    assert daemon.status() != psutil.STATUS_ZOMBIE
    daemon.kill()
    await_end([watchdog])


def test_what_a_job_leaves_running_at_its_end_runs_on(tmp_path):
    source = """
        from subprocess import DEVNULL, Popen
        print(Popen(["sleep", "200"], stdout=DEVNULL, stderr=DEVNULL).pid)
    """
    left = psutil.Process(int(record(tmp_path, source).out))
    assert left.status() != psutil.STATUS_ZOMBIE
    left.kill()


@pytest.mark.parametrize("probe", ["/probe.cpython-39.so", f"/gone{EXTENSION_SUFFIXES[0]}"])
def test_another_python_is_silent_and_reported_only_if_it_imports_torch(tmp_path, probe):
    write_script(tmp_path / "site", "print('own')", "sitecustomize.py")
    write_script(tmp_path / "torch", "", "_C.py")
    write_script(tmp_path / "torch", "", "__init__.py")
    source = f"""
        import glob, os, subprocess, sys
        os.environ["WHYOOM_PROBE"] = "{probe}"
        os.environ["PYTHONPATH"] += ":site"
        for code in ("pass", "import torch._C", "import torch._C"):
            output = subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT)
            print(output, len(glob.glob("run/*.unrecorded")))
    """
    run = record(tmp_path, source)
    assert run.out.splitlines() == [rf"b'own\n' {count}" for count in (0, 1, 1)]
    (sentence,) = [one for one in run.report["unwatched"] if one.startswith(sys.executable)]
    assert ("No such file" if "gone" in probe else "install whyoom") in sentence


@pytest.mark.parametrize("name", ["sitecustomize.py", "_whyoom_unrecorded.py"])
def test_what_every_python_runs_has_no_recent_syntax(name):
    tree = ast.parse(
        Path(find_spec("whyoom").origin)
        .with_name("inject")
        .joinpath("boot")
        .joinpath(name)
        .read_text(),
        feature_version=(3, 4),
    )
    for node in ast.walk(tree):
        assert not isinstance(node, ast.JoinedStr)
        assert not getattr(node, "annotation", None) and not getattr(node, "returns", None)


def test_a_deleted_working_directory_gives_no_traceback(tmp_path):
    def in_deleted(*arguments):
        (gone := tmp_path / "gone").mkdir()
        return whyoom(gone, *arguments, preexec_fn=gone.rmdir)

    write_script(tmp_path, "raise SystemExit(3)")
    script, report = tmp_path / "train.py", tmp_path / "report.json"
    assert in_deleted("run", "-o", tmp_path / "run", "--json", report, script).returncode == 3
    assert json.loads(report.read_text())["directory"] is None
    assert in_deleted("report", tmp_path / "run").returncode == 0
    for arguments in (("run",), ("run", "-o", "../other"), ("fix",), ("fit", "--gpu", "8GiB")):
        done = in_deleted(*arguments, script)
        assert done.returncode in (1, 2) and "Traceback" not in done.stderr

    write_script(tmp_path / "doomed", "import os, shutil; shutil.rmtree(os.getcwd()); exit(3)")
    done = whyoom(tmp_path / "doomed", "run", "--json", "report.json", "train.py")
    assert done.returncode == 3 and "cannot write report.json" in done.stderr


def test_a_report_reaches_a_latin_1_terminal_and_a_full_disk_is_an_error(tmp_path):
    folder = shutil.copytree(RECORDING, tmp_path / "é模型")
    done = whyoom(
        tmp_path, "report", folder, env={"PYTHONIOENCODING": "latin-1"}, encoding="latin-1"
    )
    assert done.returncode == 0 and r"é\u6a21\u578b" in done.stdout
    done = whyoom(
        tmp_path, "report", folder, preexec_fn=lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), 1)
    )
    assert (done.returncode, done.stderr) == (2, "whyoom: No space left on device\n")
