"""The `fix` key of the report."""

import os

from whyoom.fix.comparison import Results
from whyoom.fix.comparison.outcome import Comparison, Outcome
from whyoom.fix.model import ComparisonData, FixData, Measures
from whyoom.fix.patch import Patch
from whyoom.fix.proof import Attempt, Standard, iterations
from whyoom.fix.runner import TrialRun
from whyoom.report.messages.phrases import count


def rejection(attempt: Attempt) -> str | None:
    if attempt.fault or attempt.ends_growth:
        return attempt.fault or attempt.doubt
    first = attempt.findings[0]
    return f"{count(len(attempt.findings), 'finding')} left: {first['holder'] or first['kind']}"


def _measures(trial: TrialRun, standard: Standard, patch: Patch) -> Measures:
    report = trial.report
    return {
        "findings": len(report["findings"]),
        "bytes_per_iteration": sum(each["bytes_per_iteration"] for each in report["findings"]),
        "peak_bytes": report["peak"]["bytes"],
        "iterations": iterations(report, standard.loops[0], patch) if standard.loops else None,
        "status": trial.status,
    }


def comparison_data(comparison: Comparison) -> ComparisonData:
    return {
        "outcome": comparison.outcome.value,
        "compared": comparison.compared,
        "detail": comparison.detail,
    }


def _warnings(best: Attempt, results: Results) -> list[str]:
    warnings = [change.warning for change in best.changes if change.warning]
    warnings = warnings if best.changes_results else []
    if not warnings and results.output.outcome is Outcome.DIFFERENT:
        warnings.append("The program prints something else than before: see whether that matters.")
    if results.files.outcome is Outcome.DIFFERENT:
        warnings.append(f"The program writes something else than before: {results.files.detail}.")
    if results.unseen_writes:
        warnings.append(f"The runs' writes were not compared for {results.unseen_writes}.")
    if not results.were_compared:
        warnings.append(
            "The runs gave no loss, output or file that could be compared, so nothing shows that "
            "the results are unchanged."
        )
    return warnings


def summarize(standard: Standard, attempts: list[Attempt], best: Attempt | None) -> FixData:
    results = best.results if best else None
    return {
        "patch": best.patch.diff().decode(errors="surrogateescape") or None if best else None,
        "proved": bool(best and best.proved),
        "changes_results": bool(best and best.changes_results),
        "applied": False,
        "installed": bool(best and best.patch.installed_files()),
        "root": os.fspath(best.patch.root()) if best else None,
        "environment": best.patch.environment if best else {},
        "command": None,
        "changes": [change.what for change in best.changes] if best else [],
        "warnings": _warnings(best, results) if best and results else [],
        "doubt": best.doubt if best else None,
        "before": _measures(standard.before, standard, Patch()),
        "after": _measures(best.trial, standard, best.patch) if best else None,
        "values": comparison_data(results.values) if results else None,
        "gradients": comparison_data(results.gradients) if results else None,
        "output": comparison_data(results.output) if results else None,
        "files": comparison_data(results.files) if results else None,
        "remaining": [
            {"kind": finding["kind"], "holder": finding["holder"], "advice": finding["advice"]}
            for finding in (best.findings if best else standard.before.report["findings"])
        ],
        "attempts": [
            {"changes": [change.what for change in each.changes], "rejected": rejection(each)}
            for each in attempts
        ],
        "options": [],
        "fitting": None,
    }
