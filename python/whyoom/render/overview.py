"""The sentences about a job as a whole, for any view."""

import signal
from collections.abc import Iterator

from whyoom.report.messages.peak import describe_waste
from whyoom.report.messages.phrases import cite, cite_iterations
from whyoom.report.messages.simulation import describe_simulation
from whyoom.report.messages.unwatched import why_unjudged
from whyoom.report.model import Peak, Process, ReportData, present
from whyoom.sizes import format_size
from whyoom.thresholds import LISTED_PART_SHARE, NOTABLE_RESIDENT_BYTES, NOTABLE_RESIDENT_SHARE


def blind_spots(report: ReportData) -> str | None:
    """What was not followed, apart from the run's being too short as a whole."""
    spots = [spot for spot in report["unwatched"] if spot != why_unjudged(report)]
    return "not watched: " + "; ".join(spots) if spots else None


def verdict(report: ReportData) -> str:
    """What to say when there is no finding."""
    if doubts := list(filter(None, [blind_spots(report), why_unjudged(report)])):
        return "; ".join(doubts)
    loop = present(report["loop"])
    verb = "nothing leaks" if report["notes"] else "nothing grows"
    return f"{verb} over {cite_iterations(loop, report, loop['iterations'])}"


def ending(report: ReportData) -> str | None:
    """How the job ended, if that is worth saying."""
    end = report["end"]
    if end["oom_killer"]:
        return "the kernel killed the job for lack of memory"
    if end["how"] == "signal":
        number = present(end["signal"])
        return f"the job was ended by signal {number} ({signal.strsignal(number)})"
    return {
        "running": "the job is still running; this is the report so far",
        "unknown": "the job ended without warning; this is what it had recorded until then",
    }.get(end["how"])


def process_name(process: Process) -> str:
    name = f"process {process['pid']} on {process['host']}"
    if process["worker"]:
        return f"DataLoader worker, {name}"
    return name if process["rank"] is None else f"rank {process['rank']}, {name}"


def peak_parts(peak: Peak) -> list[tuple[int, str]]:
    return sorted(((size, part) for part, size in peak["parts"].items() if size), reverse=True)


def peak_title(peak: Peak) -> str:
    title = f"peak {format_size(peak['bytes'])} of tensors on {peak['device']}"
    if peak["reserved"]:
        driver = peak["driver_bytes"]
        seen = f", {format_size(driver)} in nvidia-smi" if driver else ""
        title += f" ({format_size(peak['reserved'])} reserved{seen})"
    return title


def peak_sentence(peak: Peak) -> str:
    shares = [(size / peak["bytes"], part) for size, part in peak_parts(peak)]
    listed = ", ".join(
        f"{part} {share:.0%}" for share, part in shares if share >= LISTED_PART_SHARE
    )
    return f"{peak_title(peak)}: {listed}"


def caveats(report: ReportData) -> Iterator[str]:
    """The notes, and whatever kept the probe from seeing everything."""
    if simulated := report["simulated"]:
        yield from describe_simulation(
            simulated, lambda file, line: cite({"file": file, "line": line}, report)
        )
    yield from describe_waste(report)
    for note in report["notes"]:
        yield note["summary"] + (f" ({note['where']})" if note["where"] else "")
    for file in report.get("skipped", ()):
        yield f"skipped {file['file']}: {file['reason']}."
    processes = report["processes"]
    named = {gap["name"] for gap in report["gaps"]}
    for reason in {process["census_failure"] for process in processes} - named - {None}:
        yield f"a heap snapshot failed, because {reason}."
    resident = max((p["resident"] for p in processes), key=lambda r: r["growth"], default=None)
    if (
        not report["simulated"]
        and resident
        and not any(finding["resident"] for finding in report["findings"])
        and resident["unexplained_growth"]
        >= max(NOTABLE_RESIDENT_BYTES, NOTABLE_RESIDENT_SHARE * resident["growth"])
    ):
        unexplained = min(resident["unexplained_growth"], resident["growth"])
        yield (
            f"resident memory rose by {format_size(resident['growth'])} while the loops ran. "
            f"{format_size(unexplained)} of that is in no allocation that "
            "grew: pages used for the first time, mapped files, or what malloc keeps."
        )
