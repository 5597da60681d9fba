"""Reads what a diff needs of one run, from its folder or from a JSON report of any version."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from whyoom.diff.model import RunSummary
from whyoom.errors import WhyoomError
from whyoom.report.budget import highest_peak, peak_doubts
from whyoom.report.fingerprint import bare_code
from whyoom.report.load import read_report
from whyoom.report.messages.phrases import short_path
from whyoom.report.model import FindingData, PeakLine, ReportData

_LARGEST_REPORT = 256 << 20
_RECORDING_START = b"WHYOOM"
_LISTED = 12  # the most lines and modules of a report that has no `all_lines`
_UNFINISHED = {
    "out-of-memory": "it ran out of memory",
    "signal": "it was ended by a signal",
    "running": "it is still running",
    "unknown": "it ended without warning",
}

Line = tuple[str, int, str, str, str, str, int]


class Shares(NamedTuple):
    lines: list[Line]
    modules: list[tuple[str, int]]
    lines_cut: bool
    modules_cut: bool


class Finding(NamedTuple):
    fingerprint: str
    kind: str
    summary: str
    holder: str | None
    file: str | None
    line: int | None
    rate: int


@dataclass(frozen=True)
class Run:
    summary: RunSummary
    peak: int
    reserved: int | None
    parts: dict[str, int]
    shares: Shares
    findings: list[Finding]
    versions: dict[str, str]  # of Python and PyTorch
    packages: dict[str, str] | None
    imported: set[str]
    doubts: list[str]  # why its peak may be too low
    saw_all: bool  # whether a fault would have been found
    exact: bool


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value.replace("\0", "").encode(errors="replace").decode()


def _number(value: object) -> int:
    if not isinstance(value, int) or abs(value) >= 2**63:
        raise TypeError
    return value


def _file(file: str, report: ReportData) -> str:
    """The same in two checkouts of a project."""
    return str(short_path(_text(file), report))


def _line(line: PeakLine, report: ReportData) -> Line:
    source = _text(line["source"] or "").strip()
    place = _file(line["file"], report), _number(line["line"]), _text(line["function"] or "")
    return *place, source, bare_code(source), _text(line["part"]), _number(line["bytes"])


def _shares(report: ReportData) -> Shares:
    peak = report["peak"]
    lines, modules = peak.get("all_lines", peak["lines"]), peak.get("all_modules", peak["modules"])
    return Shares(
        [_line(line, report) for line in lines if line["file"]],
        [(_text(module["module"]), _number(module["bytes"])) for module in modules],
        lines_cut="all_lines" not in peak and len(lines) >= _LISTED,
        modules_cut="all_modules" not in peak and len(modules) >= _LISTED,
    )


def _finding(finding: FindingData, report: ReportData) -> Finding:
    blame = finding["blame"]
    return Finding(
        _text(finding.get("fingerprint", "")),
        _text(finding["kind"]),
        _text(finding["summary"]),
        _text(finding["holder"]) if finding["holder"] else None,
        _file(blame["file"], report) if blame else None,
        _number(blame["line"]) if blame else None,
        _number(finding["bytes_per_iteration"]),
    )


def _doubts(report: ReportData) -> list[str]:
    end = report["end"]
    failed = f"it failed with status {end['status']}" if end["status"] else None
    return [*filter(None, [_UNFINISHED.get(end["how"], failed)]), *peak_doubts(report)]


def _run(report: ReportData, source: Path) -> Run:
    peak, loop, simulated = report["peak"], report["loop"], report.get("simulated")
    size, device = highest_peak(report)
    process, packages = report["processes"][peak["process"] or 0], report.get("packages")
    versions = {"python": process["python"], "torch": process["torch"]}
    doubts = _doubts(report)
    return Run(
        summary={
            "source": str(source),
            "command": list(map(_text, report["command"])) if report["command"] else None,
            "device": _text(device),
            "gpu": _text(simulated["gpu"]) if simulated else None,
            "iterations": _number(loop["iterations"]) if loop else None,
            "end": _text(report["end"]["how"]),
        },
        peak=_number(size),
        reserved=_number(peak["reserved"]) if peak["reserved"] else None,
        parts={_text(part): _number(size) for part, size in peak["parts"].items()},
        shares=_shares(report),
        findings=[_finding(finding, report) for finding in report["findings"]],
        versions={name: _text(version) for name, version in versions.items() if version},
        packages={_text(p["name"]): _text(p["version"]) for p in packages} if packages else None,
        imported={package["name"] for package in packages or () if package["imported"]},
        doubts=doubts,
        saw_all=report["judged"] and not report.get("unwatched") and not doubts,
        exact=not simulated or simulated["exact"],
    )


def _read(source: Path) -> ReportData:
    if source.is_dir():
        return read_report(source)
    try:
        with source.open("rb") as stream:
            data = stream.read(_LARGEST_REPORT)
    except OSError as error:
        raise WhyoomError(f"cannot read {source}: {error.strerror}") from error
    if data.startswith(_RECORDING_START):
        return read_report(source)
    try:
        report: ReportData = json.loads(data)
    except (ValueError, RecursionError) as error:
        why = f"it is not valid JSON ({error!s:.100})" if data.strip() else "it is empty"
        raise WhyoomError(
            f"cannot compare {source}: {why}. Give a run's folder or its `--json` report"
        ) from error
    return report


def load_run(source: Path) -> Run:
    report = _read(source)
    try:
        if report["processes"] == []:
            raise WhyoomError(f"cannot compare {source}: no process of that job was recorded")
        return _run(report, source)
    except (LookupError, TypeError, AttributeError) as error:
        raise WhyoomError(
            f"cannot compare {source}: it is damaged, or not a report of `whyoom run`"
        ) from error
