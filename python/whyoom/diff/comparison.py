"""Sets two runs side by side, and says what keeps them from being compared fairly."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import PurePath

from whyoom import _diff
from whyoom.diff.model import Budget, DiffReport, FindingChange, PackageChange
from whyoom.diff.runs import Finding, Run
from whyoom.report.budget import Outcome
from whyoom.sizes import format_size

# A finding is the same one if its line was edited, or if its holder was renamed.
_IDENTITIES: tuple[Callable[[Finding], object], ...] = (
    lambda finding: finding.fingerprint,
    lambda finding: finding.holder and (finding.kind, finding.holder),
    lambda finding: finding.file and (finding.kind, finding.file, finding.line),
)


def _finding(shown: Finding) -> FindingChange:
    return {
        "change": "new",
        "kind": shown.kind,
        "summary": shown.summary,
        "holder": shown.holder,
        "file": shown.file,
        "line": shown.line,
        "before": None,
        "after": shown.rate,
    }


def _findings(before: Run, after: Run) -> list[FindingChange]:
    old, new = list(before.findings), list(after.findings)
    kept: list[FindingChange] = []
    for identity in _IDENTITIES:
        for finding in list(new):
            same = [one for one in old if identity(one) and identity(one) == identity(finding)]
            if same:
                old.remove(same[0])
                new.remove(finding)
                kept.append(_finding(finding) | {"change": "kept", "before": same[0].rate})
    changes = [*map(_finding, new), *kept]
    for finding in old:
        # However short a run is, its end shows whether it ran out of memory.
        is_gone = not after.doubts if finding.kind == "out-of-memory" else after.saw_all
        change = _finding(finding) | {"before": finding.rate, "after": None}
        change["change"] = "gone" if is_gone else "unseen"
        changes.append(change)
    return changes


def _packages(before: Run, after: Run) -> list[PackageChange]:
    """Those that were imported come first."""
    core = before.versions.keys() & after.versions.keys()
    old, new = ({name: run.versions[name] for name in core} for run in (before, after))
    if before.packages and after.packages:
        old, new = before.packages | old, after.packages | new
    imported = core | before.imported | after.imported
    return [
        {
            "name": name,
            "before": old.get(name),
            "after": new.get(name),
            "imported": name in imported,
        }
        for name in sorted(old.keys() | new.keys(), key=lambda name: (name not in imported, name))
        if old.get(name) != new.get(name)
    ]


def _on_one_kind_of_device(before: Run, after: Run) -> bool:
    return (before.summary["device"] == "cpu") == (after.summary["device"] == "cpu")


def _typed(command: list[str]) -> str:
    """Its Python has another folder and name in each environment."""
    program = re.sub(r"^python[\d.]+$", "python", PurePath(command[0]).name)
    return shlex.join([program, *command[1:]])


def _notes(before: Run, after: Run) -> Iterator[str]:
    old, new = before.summary, after.summary
    for name, run in ("earlier", before), ("later", after):
        for doubt in run.doubts:
            yield f"The {name} run's peak may be too low: {doubt}."
        if not run.exact:
            yield f"The simulator does not vouch for the {name} run's figures; its report says why."
        if run.shares.lines_cut or run.shares.modules_cut:
            yield (
                f"The {name} report lists only its largest lines and modules. Its run's folder "
                "has them all."
            )
    if after.findings and not before.saw_all and not before.findings:
        yield "The earlier run could not rule out growth, so a new finding may be an old fault."
    if not _on_one_kind_of_device(before, after):
        yield f"The peaks are of different devices: {old['device']}, then {new['device']}."
    elif old["gpu"] != new["gpu"]:
        first, second = (
            f"a simulated {gpu}" if gpu else "a real one" for gpu in (old["gpu"], new["gpu"])
        )
        yield f"The GPUs differ: {first}, then {second}."
    if old["command"] and new["command"] and _typed(old["command"]) != _typed(new["command"]):
        yield f"The commands differ: `{_typed(old['command'])}`, then `{_typed(new['command'])}`."
    counts = old["iterations"], new["iterations"]
    if (before.findings or after.findings) and all(counts) and counts[0] != counts[1]:
        yield (
            f"The runs made {counts[0]:,} and {counts[1]:,} iterations. Memory that grows makes "
            "the longer run's peak higher."
        )
    if (before.packages is None) != (after.packages is None):
        name = "earlier" if before.packages is None else "later"
        yield f"The {name} run has no list of packages, so only Python and PyTorch are compared."


def _verdict(before: Run, after: Run, limit: int, budget: str) -> tuple[Outcome, str]:
    """A peak with doubts is a lower bound, which settles the question in one direction."""
    unknown = f"cannot tell whether the peak is within {budget}"
    if after.summary["end"] == "out-of-memory":
        return "over", f"the later run ran out of memory, so it is over {budget}"
    if not _on_one_kind_of_device(before, after):
        return "unknown", f"{unknown}: the runs used different devices"
    if after.peak > limit:
        if before.doubts:
            return "unknown", f"{unknown}: the earlier run's peak may be too low"
        return "over", f"the peak is over {budget}, by {format_size(after.peak - limit)}"
    if after.doubts:
        return "unknown", f"{unknown}: the later run's peak may be too low"
    return "within", f"the peak is within {budget}"


def _budget(before: Run, after: Run, percent: Fraction) -> Budget:
    limit = int(before.peak * (1 + percent / 100))
    budget = f"the budget of +{float(percent):g}% ({format_size(limit)})"
    outcome, summary = _verdict(before, after, limit, budget)
    return {"percent": float(percent), "bytes": limit, "outcome": outcome, "summary": summary}


def _without_a_line(run: Run) -> int | None:
    if run.shares.lines_cut:
        return None
    return max(sum(run.parts.values()) - sum(line[-1] for line in run.shares.lines), 0)


def compare(before: Run, after: Run, percent: Fraction | None = None) -> DiffReport:
    """`percent` is how far the peak may rise."""
    changes = json.loads(_diff.changes(before.shares, after.shares))
    return {
        "format": 1,
        "diff": {
            "peak": {"before": before.peak, "after": after.peak},
            "reserved": {"before": before.reserved, "after": after.reserved},
            "parts": {
                part: {"before": before.parts.get(part, 0), "after": after.parts.get(part, 0)}
                for part in after.parts | before.parts
            },
            "lines": changes["lines"],
            "no_line": {"before": _without_a_line(before), "after": _without_a_line(after)},
            "modules": changes["modules"],
            "findings": _findings(before, after),
            "packages": _packages(before, after),
            "runs": {"before": before.summary, "after": after.summary},
            "notes": list(_notes(before, after)),
            "budget": None if percent is None else _budget(before, after, percent),
        },
    }
