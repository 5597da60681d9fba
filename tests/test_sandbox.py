"""Real programs in the sandbox: what they read back, and what becomes of the user's files."""

import os
import shutil
import sqlite3
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from harness import call
from sandboxes import snapshot
from whyoom.launch.sandbox import Sandbox, containment
from whyoom.launch.sandbox.caches import find_caches

MIB = 2**20


def python(source):
    return [sys.executable, "-S", "-c", textwrap.dedent(source)]


def contained(folder, command, **options):
    """Runs it, and sees that the folder is untouched. Returns its output and what it changed."""
    before = snapshot(folder)
    with Sandbox() as sandbox:
        done = call(sandbox.command(command), folder, **options)
        changes = {
            os.path.relpath(path, folder): real and real.read_bytes()
            for path, real in sandbox.changes().items()
        }
    assert (done.returncode, done.stderr) == (0, "")
    assert snapshot(folder) == before
    return done.stdout, changes


def test_changes_are_listed_by_the_users_names(tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("old/first", "kept", "log", "gone", "opened"):
        (tmp_path / name).write_text("was ")
    script = """
        echo -n more >> log; rm gone; mv old new; : >> opened; chmod 600 kept
        mkdir -p out/__pycache__; echo -n made > 'out/é\n'; : > out/__pycache__/a.pyc
        : > brief; rm brief; mv kept away; mv away kept
        cat log new/first > /dev/stdout; env -i /bin/sh -c 'echo -n bare > bare'
    """
    assert contained(tmp_path, ["bash", "-ec", script]) == (
        "was morewas ",
        {
            "log": b"was more",
            "gone": None,
            "old/first": None,
            "new/first": b"was ",
            "out/é\n": b"made",
            "bare": b"bare",
        },
    )


def test_sqlite_with_a_write_ahead_log_is_shared_between_processes(tmp_path):
    database = sqlite3.connect(tmp_path / "runs.db")
    database.executescript("pragma journal_mode=wal; create table t(x); insert into t values (1)")
    database.close()
    source = """
        import sqlite3, subprocess, sys
        database = sqlite3.connect("runs.db", isolation_level=None)
        database.execute("insert into t values (2)")
        add = "import sqlite3; sqlite3.connect('runs.db').executescript('insert into t values (4)')"
        subprocess.run([sys.executable, "-c", add], check=True)
        print(*database.execute("select sum(x) from t").fetchone())
    """
    assert contained(tmp_path, python(source))[0] == "7\n"


def test_what_the_run_builds_can_be_run_loaded_and_imported(tmp_path):
    source = """
        import ctypes, os, subprocess
        os.mkdir("build")
        open("build/a.c", "w").write("int main(void) { return 7; }")
        subprocess.run("cc -o a a.c && cc -shared -o a.so a.c", shell=True, cwd="build")
        open("build/s", "w").write('#! /bin/sh -e \\necho $0 "$1"')
        os.chmod("build/s", 0o755)
        subprocess.run(["build/s", "x y"])
        try:
            import generated
        except ImportError:
            open("generated.py", "w").write("value = 9")
        import generated
        print(subprocess.call("build/a"), ctypes.CDLL("build/a.so").main(), generated.value)
    """
    assert contained(tmp_path, python(source))[0] == "build/s x y\n7 7 9\n"


def test_multiprocessing_has_its_sockets_and_shared_memory(tmp_path):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as users:
        source = f"""
            import multiprocessing, os
            from multiprocessing.shared_memory import SharedMemory
            context = multiprocessing.get_context("forkserver")
            with context.Manager() as manager, context.Pool(1) as pool:
                print(pool.map(abs, manager.list([-1, -2])))
            made = SharedMemory(create=True, size=8)
            again = SharedMemory(made.name)
            again.buf[0] = 5
            devices = {{os.stat("/dev/shm/" + name).st_dev for name in ("", made.name)}}
            print(made.buf[0], len(devices) == 1)
            made.unlink()
            open("{users.name}", "w").write("new")
            open("{users.name}.new", "w").close()
        """
        out, changes = contained(tmp_path, python(source))
        assert (out, sorted(changes.values())) == ("[1, 2]\n5 True\n", [b"", b"new"])
        assert (users.read(), os.path.exists(users.name + ".new")) == (b"", False)


def test_a_long_listing_survives_changes_and_keeps_its_order(tmp_path):
    for number in range(1500):
        (tmp_path / f"sample-{number:040}").touch()
    source = """
        import os
        before = os.listdir()
        added = [f"added-{number:040}" for number in range(700)]
        for name in added:
            open(name, "w").close()
        print(os.listdir() == before + added, sum(not os.unlink(entry) for entry in os.scandir()))
        print(os.listdir())
    """
    assert contained(tmp_path, python(source))[0] == "True 2200\n[]\n"


def test_a_reader_never_misses_a_file_that_is_being_replaced(tmp_path):
    (tmp_path / "state").write_text("whole")
    source = """
        import os, pathlib, signal, threading
        def replace():
            for _ in range(300):
                pathlib.Path("draft").write_text("whole")
                os.replace("draft", "state")
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
        writer = threading.Thread(target=replace)
        writer.start()
        seen = {open("state").read()}
        while writer.is_alive():
            seen.add(open("state").read())
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(*seen)
    """
    assert contained(tmp_path, python(source)) == ("whole\n", {"state": b"whole"})


def test_a_data_set_is_not_copied(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WHYOOM_COPY_LIMIT", "1MiB")
    (tmp_path / "data").mkdir()
    for name in ("data/mapped", "data/read", "replaced"):
        (tmp_path / name).write_bytes(b"d" * 4 * MIB)
    source = """
        import mmap, os
        os.rename("data", "moved")
        os.link("moved/read", "linked")
        os.chmod("linked", 0o600)
        open("replaced", "w").close()
        with open("moved/mapped", "r+b") as file:
            samples = mmap.mmap(file.fileno(), 0)
            os.pwrite(file.fileno(), b"open", 8)
            try:
                os.pwrite(file.fileno(), b"sample", 2**20)
            except OSError as error:
                print(error.strerror)
        samples[0] = ord("x")
        print(samples[:2], len(open("linked").read()))
    """
    before = snapshot(tmp_path)
    with Sandbox() as sandbox:
        done = call(sandbox.command(python(source)), tmp_path)
        if sandbox.changes()[tmp_path / "moved/mapped"].read_bytes()[:1] == b"x":
            pytest.skip("this file system shares blocks between copies, so they are free")
        assert (done.stdout, done.stderr) == (f"Bad file descriptor\nb'xd' {4 * MIB}\n", "")
        assert sum(path.stat().st_size for path in sandbox.folder.parent.iterdir()) < MIB
        assert sandbox.uncopied() == [tmp_path / "moved/mapped"]
    assert "moved/mapped' is too large to copy" in capsys.readouterr().err
    assert snapshot(tmp_path) == before


def test_calls_that_are_not_followed_are_refused(tmp_path):
    source = """
        import ctypes, errno
        libc = ctypes.CDLL(None, use_errno=True)
        how = (ctypes.c_uint64 * 3)(0o101, 0o644, 0)
        io_uring_setup, openat2 = (425, 1, bytes(120)), (437, -100, b"made", how, 24)
        for arguments in (io_uring_setup, openat2):
            print(libc.syscall(*arguments), errno.errorcode[ctypes.get_errno()])
    """
    assert contained(tmp_path, python(source)) == ("-1 ENOSYS\n" * 2, {})


def test_a_call_at_the_edge_of_the_stack_is_redirected(tmp_path):
    program = tmp_path / "deep"
    source = Path(__file__).with_name("native") / "deep_stack.c"
    assert call(["cc", "-o", program, source], tmp_path).returncode == 0
    assert contained(tmp_path, [program]) == ("", {"made": b""})


def test_an_ordinary_user_keeps_to_the_real_permissions():
    source = """
        import os, sys
        from whyoom.launch.sandbox import Sandbox, containment
        import encodings.utf_8, getpass, pwd, subprocess
        containment._PROGRAM = os.path.abspath("whyoom-sandbox")
        if not os.geteuid():
            os.setgroups([])
            os.setgid(65534)
            os.setuid(65534)
        with Sandbox() as sandbox:
            subprocess.run(sandbox.command(["/bin/sh", "-c", sys.argv[1]]))
        print(sandbox.folder.parent.exists())
    """
    script = """
        try() { if (eval "$1") 2> /dev/null; then echo -n 'yes '; else echo -n 'no '; fi; }
        try 'echo >> open'; try 'echo >> locked'; try ': > shut/new'; try 'rm -f shut/file'
        try 'mv shut/file .'; try 'mkdir -p new/in; chmod 0 new'; try ': > new/in/file'
    """
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top = Path(name)
        (top / "shut").mkdir()
        shutil.copy(containment._PROGRAM, top)
        for file, mode in {"open": 0o666, "locked": 0o444, "shut/file": 0o666}.items():
            (top / file).touch()
            (top / file).chmod(mode)
        (top / "shut").chmod(0o555)
        top.chmod(0o777)
        before = snapshot(top)
        command = [sys.executable, "-c", textwrap.dedent(source), script]
        done = call(command, top, {"TMPDIR": "/tmp"})
        assert (done.stdout, done.stderr) == ("yes no no no no yes no False\n", "")
        assert snapshot(top) == before


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory, with a home beside it and no cache set."""
    for name in [*os.environ]:
        if name.endswith(("_HOME", "_CACHE", "_DIR", "_PATH")):
            monkeypatch.delenv(name)
    for name in ("home", "project/hub", "disk/runs"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def test_caches_are_written_for_real_but_lead_nowhere_else(project, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(project.parent / "new/models"))
    (project / "best").write_text("best")
    script = """
        mkdir -p ~/.cache/torch $HF_HOME; echo -n hub > ~/.cache/torch/a
        echo -n model > draft; mv draft $HF_HOME/b; cp $HF_HOME/b copy
        ln -s $PWD/best $HF_HOME/soft; echo -n worse > $HF_HOME/soft
        cat best; ! ln best.old $HF_HOME/hard 2> /dev/null
    """
    (project / "best.old").touch()
    out, changes = contained(project, ["bash", "-ec", script], env=dict(os.environ))
    assert (out, changes) == ("worse", {"best": b"worse", "copy": b"model"})
    assert (project.parent / "home/.cache/torch/a").read_text() == "hub"
    assert (project.parent / "new/models/b").read_text() == "model"


@pytest.mark.parametrize(
    ("variable", "value", "added"),
    [
        ("TORCH_HOME", ".", []),
        ("XDG_CACHE_HOME", "/", ["/huggingface", "/pip", "/torch", "/torch_extensions"]),
        ("HF_HUB_CACHE", "..", []),
        ("TORCH_HOME", "checkpoints", []),
        ("TORCH_HOME", "../disk", ["../disk/hub"]),
        ("HF_HOME", "hf_cache", ["hf_cache"]),
    ],
)
def test_a_cache_setting_does_not_open_up_the_users_files(project, variable, value, added):
    found = set(find_caches({variable: value})) - set(find_caches({}))
    assert sorted(found) == [os.path.abspath(path) for path in added]


def test_trackers_are_switched_off():
    remote = {"WANDB_MODE": "online", "MLFLOW_TRACKING_URI": "databricks", "MLFLOW_RUN_ID": "1"}
    changed = Sandbox().environment(remote | {"OTHER": "kept"})
    assert (changed["WANDB_MODE"], changed["OTHER"]) == ("disabled", "kept")
    assert changed["MLFLOW_TRACKING_URI"].startswith("file:") and "MLFLOW_RUN_ID" not in changed
    local = {"MLFLOW_TRACKING_URI": "sqlite:///runs.db", "MLFLOW_RUN_ID": "1"}
    assert Sandbox().environment(local).items() >= local.items()
