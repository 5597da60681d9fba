"""`%whyoom fix`: the command, in a process of its own, on a script or on the session's cells."""

import argparse
import functools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from whyoom.errors import WhyoomError
from whyoom.fix.model import FixReport
from whyoom.fix.render import outcome_of
from whyoom.launch.watchdog import die_with
from whyoom.notebook.cells import Script, parse_cells
from whyoom.render.outcome import Outcome, PatchLine

_SCRIPT = "notebook_cells.py"
_CITED = re.compile(rf"[^\s(`]*{re.escape(_SCRIPT)}:(\d+)")


def _show_progress(lines: Iterable[str], reword: Callable[[str], str]) -> str:
    """From the first run to the blank line before the answer. Gives the last line of all."""
    unshown, line, has_begun, has_ended = "", "", False, False
    for line in lines:
        unshown += line
        has_begun |= line.startswith("  run ")
        has_ended |= has_begun and line == "\n"
        if has_begun and not has_ended:
            print(reword(unshown), end="", flush=True)
            unshown = ""
    return line.strip()


def _run(
    words: Sequence[str], folder: Path, environment: dict[str, str], reword: Callable[[str], str]
) -> FixReport:
    """An interrupt of the kernel is passed on, so that the trial run ends with it."""
    answer = folder / "fix.json"
    with subprocess.Popen(
        [sys.executable, "-m", "whyoom", "fix", "--json", os.fspath(answer), *words],
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        preexec_fn=functools.partial(die_with, os.getpid()),
    ) as process:
        try:
            last = _show_progress(process.stderr or (), reword)
        except BaseException:
            process.send_signal(signal.SIGTERM)
            process.communicate()
            raise
    if not answer.exists() and (process.returncode == 0 or "--json" in words):
        raise WhyoomError("for --help or --json, write `!whyoom fix` in place of `%whyoom fix`")
    if process.returncode not in (0, 1) or not answer.exists():
        raise WhyoomError(last.removeprefix("whyoom: ") or "`whyoom fix` gave no answer")
    report: FixReport = json.loads(answer.read_text())
    return report


def _in_cells(patch: Sequence[PatchLine], script: Script) -> Iterator[PatchLine]:
    for line in patch:
        name, number = script.place(line.number)
        is_ours = Path(line.file).name == _SCRIPT
        yield line._replace(file=name, number=number) if is_ours else line


def _fix_cells(shell: Any, cells: str, words: Sequence[str], folder: Path) -> Outcome:
    if "--apply" in words:
        raise WhyoomError("whyoom cannot edit cells: leave out --apply, and copy the patch")
    script = Script()
    for number in parse_cells(cells):
        script.add(shell, number)
    (folder / _SCRIPT).write_text("\n".join(script.lines) + "\n", encoding="utf-8")

    def reword(text: str) -> str:
        return _CITED.sub(lambda cited: "{}:{}".format(*script.place(int(cited[1]))), text)

    # The cells import from the notebook's folder.
    path = os.pathsep.join(filter(None, [os.getcwd(), os.environ.get("PYTHONPATH")]))
    report = _run([*words, os.fspath(folder / _SCRIPT)], folder, {"PYTHONPATH": path}, reword)
    outcome = outcome_of(report)
    rows = [(label, reword(text)) for label, text in outcome.rows]
    if script.left_out:
        rows.append(("left out", f"the magics and commands at {', '.join(script.left_out)}"))
    return Outcome(
        reword(outcome.headline),
        outcome.proved,
        [{**option, "change": reword(option["change"])} for option in outcome.options],
        list(_in_cells(outcome.patch, script)),
        rows,
    )


def _is_program(word: str) -> bool:
    return word in ("-m", "--") or word.endswith(".py")


def fix(shell: Any, words: Sequence[str]) -> Outcome:
    """`words` are those of `whyoom fix`, or have `--cells NUMBERS` in the program's place."""
    options = list(takewhile(lambda word: not _is_program(word), words))
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cells", nargs="?", const="")
    own, others = parser.parse_known_args(options)
    if not words or (own.cells is not None and options != list(words)):
        raise WhyoomError("name a script or cells, as in `%whyoom fix --gpu T4 --cells 1-3,7`")
    with tempfile.TemporaryDirectory(prefix="whyoom-") as folder:
        if own.cells is None:
            return outcome_of(_run(words, Path(folder), {}, str))
        return _fix_cells(shell, own.cells, others, Path(folder))
