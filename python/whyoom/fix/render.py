"""What `whyoom fix` says while it works, and at the end."""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from rich.console import Console

from whyoom.fix.fitting.render import describe, fitting_headline, fitting_rows, print_fitting
from whyoom.fix.fitting.trials import Measured
from whyoom.fix.model import ComparisonData, FixData, FixReport, Measures
from whyoom.fix.proof import Attempt
from whyoom.fix.runner import TrialRun
from whyoom.fix.summary import rejection
from whyoom.launch.sandbox import describe_limits
from whyoom.render import overview
from whyoom.render.layout import print_hanging, print_headline, print_notes
from whyoom.render.outcome import Outcome, patch_lines
from whyoom.report.messages.phrases import cite, count, growing_thing
from whyoom.report.model import ReportData
from whyoom.secrets import mask_command
from whyoom.sizes import format_size

_LEAD = " " * len("  run 1   ")
_ERASE_LINE = "\r\x1b[K"
_SECONDS_BETWEEN_LINES = 30
_RESULTS: dict[Literal["values", "gradients", "output", "files"], tuple[str, str]] = {
    "values": ("losses", "value"),
    "gradients": ("trained", "tensor"),
    "output": ("output", "line"),
    "files": ("files", "file"),
}


class Progress:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._next_line = 0.0

    def warn(self, command: list[str]) -> None:
        name = shlex.join([Path(command[0]).name, *mask_command(command)[1:]])
        print_headline(
            self._console,
            f"`{name}` will run more than once. {describe_limits()} Ctrl-C stops it.",
        )

    def erase(self) -> None:
        if self._console.is_terminal:
            self._console.file.write(_ERASE_LINE)

    def _say(self, lead: str, text: str) -> None:
        self.erase()
        print_hanging(self._console, lead, text)

    def announce(self, number: int, purpose: str) -> None:
        self._next_line = _SECONDS_BETWEEN_LINES
        self._say(f"  run {number}".ljust(len(_LEAD)), purpose)

    def update(self, report: ReportData, seconds: float) -> None:
        iterations = report["loop"]["iterations"] if report["loop"] else 0
        text = f"{count(iterations, 'iteration')} after {seconds:.0f} s"
        if self._console.is_terminal:
            self._console.file.write(_ERASE_LINE + _LEAD + text)
            self._console.file.flush()
        elif seconds >= self._next_line:
            self._next_line += _SECONDS_BETWEEN_LINES
            self._say(_LEAD, text)

    def diagnosed(self, before: TrialRun) -> None:
        if before.status:
            self._say(_LEAD, f"it failed: {before.last_error or f'status {before.status}':.200}")
        for finding in before.report["findings"]:
            self._say(_LEAD, finding["summary"])
            if blame := finding["blame"]:
                self._say(_LEAD, f"{cite(blame, before.report)}  {(blame['source'] or '').strip()}")

    def begin_fitting(self, budget: float) -> None:
        most = f", for {budget:g} s at most" if budget < math.inf else ""
        self._say(_LEAD, f"looking for a change that makes it fit{most}")

    def measured(self, measured: Measured) -> None:
        self._say(_LEAD, describe(measured))

    def attempted(self, attempt: Attempt) -> None:
        verdict = "rejected: " if attempt.fault else ""
        if attempt.ends_growth and attempt.doubt:
            verdict = "nothing grows, but "
        self._say(_LEAD, verdict + (rejection(attempt) or "nothing grows"))


def _measures(run: Measures) -> str:
    rate = run["bytes_per_iteration"]
    growth = (
        f"{format_size(rate)} more on every iteration"
        if rate
        else count(run["findings"], "finding")
    )
    parts = [growth if run["findings"] else "no finding"]
    if run["iterations"]:
        parts.append(count(run["iterations"], "iteration"))
    return ", ".join([*parts, f"tensors peak at {format_size(run['peak_bytes'])}"])


def _compared(comparison: ComparisonData, noun: str) -> str:
    compared = count(comparison["compared"], noun)
    if comparison["outcome"] == "different":
        return f"not the same: {comparison['detail']}"
    if comparison["outcome"] == "same":
        return f"the same, in {compared}"
    rest = f"; {compared} stayed the same" if comparison["compared"] and noun != "value" else ""
    if comparison["detail"]:
        return f"{comparison['detail']} could not be compared: it differs from run to run{rest}"
    return f"could not be compared, since two unpatched runs differ too{rest}"


def _settings(fix: FixData) -> str:
    """As a shell takes them before a command."""
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in fix["environment"].items())


def _rows(fix: FixData) -> Iterator[tuple[str, str]]:
    if after := fix["after"]:
        yield from (("change", change) for change in dict.fromkeys(fix["changes"]))
        if fix["environment"]:
            yield "set", _settings(fix)
        yield "before", _measures(fix["before"])
        yield "after", _measures(after)
        for key, (label, noun) in _RESULTS.items():
            if (comparison := fix[key]) and comparison["outcome"] != "none":
                yield label, _compared(comparison, noun)
        if fix["doubt"]:
            yield "doubt", fix["doubt"]
        if after["status"] is None:
            yield "not run", "the rest of the program; `--seconds` lets each run go on for longer"
        yield from (("warning", warning) for warning in fix["warnings"])
    for finding in fix["remaining"]:
        yield "remains", growing_thing(finding["holder"]) or finding["kind"]
        yield "advice", finding["advice"]


def _headline(report: FixReport) -> str:
    fix = report["fix"]
    it = "this patch" if fix["patch"] else "this setting"
    if fix["proved"]:
        caveat = ", but it changes the results" if fix["changes_results"] else ""
        produced = filter(None, [fix["values"], fix["output"], fix["files"]])
        if not any(each["compared"] or each["outcome"] == "different" for each in produced):
            caveat = ", but it may change the results: none could be compared"
        return f"proved: {it} ends the growth{caveat}"
    if fix["patch"] and not fix["remaining"]:
        return "not proved: this patch ends the growth, but may harm code that was not run"
    if fix["after"]:
        return f"not proved: {it} ends only part of the growth"
    if fix["attempts"]:
        return f"no safe patch: {count(len(fix['attempts']), 'candidate')} failed the proof"
    if report["findings"]:
        return "no safe patch is known for this: what to change depends on what you mean to keep"
    return f"nothing to patch: {overview.verdict(report)}"


def outcome_of(report: FixReport) -> Outcome:
    fix = report["fix"]
    if fitting := fix["fitting"]:
        headline, rows = fitting_headline(fix, fitting), list(fitting_rows(fix, fitting))
    else:
        headline, rows = _headline(report), list(_rows(fix))
    if simulated := report["simulated"]:
        rows.insert(0, ("measured", f"on a simulated {simulated['gpu']}"))
    if fix["applied"]:
        rows.append(("applied", "the patch was written to the files"))
    patch = list(patch_lines(fix["patch"] or ""))
    return Outcome(headline, fix["proved"], fix["options"], patch, rows)


def print_outcome(console: Console, report: FixReport) -> None:
    if fitting := report["fix"]["fitting"]:
        print_fitting(console, report["fix"], fitting)
        return
    console.print()
    print_headline(console, _headline(report))
    if rows := list(_rows(report["fix"])):
        print_notes(console, rows)
        console.print()


def print_next_step(console: Console, fix: FixData) -> None:
    where = "" if fix["root"] == str(Path.cwd()) else f" in {fix['root']}"
    if fix["applied"]:
        print_headline(console, "the patch is applied")
    elif fix["installed"]:
        print_headline(console, "no file was changed; make this change in your package's source")
    elif fix["proved"] and fix["patch"]:
        print_headline(console, f"no file was changed; use `--apply`, or `git apply`{where}")
    elif fix["patch"]:
        print_headline(console, f"no file was changed; `git apply`{where} takes this diff")
    if fix["environment"]:
        lead = "also" if fix["patch"] else "no file needs to change;"
        print_headline(console, f"{lead} start the program with `{_settings(fix)}`")
