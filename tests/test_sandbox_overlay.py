"""In the sandbox, file operations go as they do on a real tree, and the real tree is untouched."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import call
from sandboxes import contents, snapshot
from whyoom.launch.sandbox import Sandbox

OPERATIONS = [sys.executable, "-S", str(Path(__file__).with_name("file_operations.py"))]


def plant(top):
    for folder in ("a/a", "a/c/b", "c/b"):
        (top / folder).mkdir(parents=True)
    for name in ("b", "a/b", "a/a/a", "a/a/é d", "a/c/a", "c/a", "c/b/c"):
        (top / name).write_text(f"the user's {name}")
    os.link(top / "a/b", top / "c/c")
    (top / "é d").symlink_to("a/c")
    (top / "a/é d").symlink_to(top / "c/a")


@pytest.mark.parametrize("seed", range(int(os.environ.get("WHYOOM_TEST_SEEDS", 20))))
def test_random_operations_go_as_on_a_real_tree(tmp_path, seed):
    command, top = [*OPERATIONS, str(seed), str(30 * (1 + seed % 20))], tmp_path / "top"
    plant(top)
    alone = call(command, top)
    assert alone.returncode == 0, alone.stderr
    wanted = contents(top)
    shutil.rmtree(top)
    plant(top)
    before = snapshot(top)
    with Sandbox() as sandbox:
        contained = call(sandbox.command(command), top)
        assert contained.stderr == ""
        assert contained.stdout.splitlines() == alone.stdout.splitlines()
        changes = {path: real and real.read_bytes() for path, real in sandbox.changes().items()}
    assert snapshot(top) == before
    after = {path: data for path, data in (contents(top) | changes).items() if data is not None}
    assert after.keys() == wanted.keys()
    # Of a file with two names, only the one by which it was written need be listed.
    assert {after[path] for path in after if after[path] != wanted[path]} <= {b"the user's a/b"}
