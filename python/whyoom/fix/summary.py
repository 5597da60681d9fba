"""The `fix` key of the report."""

import os

from whyoom.fix.comparison import Comparison, Outcome
from whyoom.fix.patch import Patch
from whyoom.fix.proof import Attempt, Standard, passes
from whyoom.fix.trial import Trial
from whyoom.words.phrases import Json, count


def rejection(attempt: Attempt) -> str | None:
    if attempt.fault or attempt.proved:
        return attempt.fault
    first = attempt.findings[0]
    return f"{count(len(attempt.findings), 'finding')} left: {first['holder'] or first['kind']}"


def _measures(trial: Trial, standard: Standard, patch: Patch) -> Json:
    report = trial.report
    return {
        "findings": len(report["findings"]),
        "bytes_per_iteration": sum(each["bytes_per_iteration"] for each in report["findings"]),
        "peak_bytes": report["peak"]["bytes"],
        "iterations": passes(report, standard.loops[0], patch) if standard.loops else None,
        "status": trial.status,
    }


def _comparison(comparison: Comparison | None) -> Json | None:
    return vars(comparison) | {"outcome": comparison.outcome.value} if comparison else None


def _warnings(best: Attempt) -> list[str]:
    if not best.changes_results:
        return []
    warnings = [change.warning for change in best.changes if change.warning]
    if not warnings and best.output and best.output.outcome is Outcome.DIFFERENT:
        return ["The program prints something else than before: see whether that matters."]
    return warnings


def summarize(standard: Standard, attempts: list[Attempt], best: Attempt | None) -> Json:
    return {
        "patch": best.patch.diff().decode(errors="surrogateescape") if best else None,
        "proved": bool(best and best.proved),
        "changes_results": bool(best and best.changes_results),
        "applied": False,
        "root": os.fspath(best.patch.root()) if best else None,
        "changes": [change.what for change in best.changes] if best else [],
        "warnings": _warnings(best) if best else [],
        "before": _measures(standard.before, standard, Patch()),
        "after": _measures(best.trial, standard, best.patch) if best else None,
        "values": _comparison(best.values) if best else None,
        "output": _comparison(best.output) if best else None,
        "remaining": [
            {key: finding[key] for key in ("kind", "holder", "advice")}
            for finding in (best.findings if best else standard.before.report["findings"])
        ],
        "attempts": [
            {"changes": [change.what for change in each.changes], "rejected": rejection(each)}
            for each in attempts
        ],
    }
