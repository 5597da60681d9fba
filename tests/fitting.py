"""Runs `whyoom fix --limit` on a program, and checks its patch without whyoom's own comparison."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path

from forking import preloaded_python
from harness import run_alone, whyoom, write_script
from shapes import assert_shape
from whyoom.fix.model import FixData

NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


@dataclass
class Fitted:
    folder: Path
    status: int
    text: str
    fix: dict

    @property
    def added(self):
        """The patch's new lines."""
        lines = (self.fix["patch"] or "").splitlines()[2:]
        return "\n".join(line[1:] for line in lines if line.startswith("+"))


def make_fit(folder, source, limit, *flags, arguments=()):
    write_script(folder, source)
    # A search takes many runs, so they are forked even in `make accuracy`.
    program = ["--", preloaded_python("torch", "torch._dynamo"), "train.py", *arguments]
    done = whyoom(folder, "fix", "--limit", limit, "--json", "fix.json", *flags, *program)
    assert (folder / "fix.json").exists(), done.stderr
    fix = json.loads((folder / "fix.json").read_text())["fix"]
    assert_shape(fix, FixData)
    return Fitted(folder, done.returncode, " ".join(done.stderr.split()), fix)


def prints_the_same(before, after):
    numbers = zip(NUMBER.findall(before), NUMBER.findall(after), strict=False)
    return NUMBER.split(before) == NUMBER.split(after) and all(
        math.isclose(float(a), float(b), rel_tol=1e-4, abs_tol=2e-5) for a, b in numbers
    )


def assert_made_to_fit(folder, source, limit):
    write_script(folder, source)
    before = run_alone(folder)
    assert before.returncode == 0, before.stderr
    fitted = make_fit(folder, source, limit, "--apply")
    fix = fitted.fix
    assert (fix["proved"], fix["changes_results"], fitted.status) == (True, False, 0), fitted.text
    assert "whyoom" not in fitted.added
    after = whyoom(folder, "run", "-o", "run", "--limit", limit, "train.py")
    assert after.returncode == 0, after.stderr
    assert prints_the_same(before.stdout, after.stdout)
    return fitted
