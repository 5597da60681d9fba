"""A run's report, in a terminal."""

import io
from typing import TextIO

from rich.console import Console

from whyoom.render import overview
from whyoom.render.console import open_console
from whyoom.render.finding import ABOUT_TENSORS, finding_rows, line_at_fault
from whyoom.render.layout import print_hanging, print_headline, print_notes, print_sizes
from whyoom.render.options import print_options
from whyoom.render.outcome import Outcome, passages
from whyoom.render.plot import print_plot
from whyoom.render.series import leading_process, memory_series, resident_series
from whyoom.render.text import printable
from whyoom.report.budget import Judgement
from whyoom.report.messages.inventory import Inventory, describe_inventory
from whyoom.report.messages.phrases import cite, growing_thing
from whyoom.report.model import FindingData, ReportData
from whyoom.sizes import format_size

_MARKS = {"kept": " ", "removed": "-", "added": "+"}
_MOST_FINDINGS = 5
_MOST_PEAK_LINES = 3
_LEAST_PLOTTED_POINTS = 4


def _print_blame(console: Console, finding: FindingData, report: ReportData) -> None:
    blame = line_at_fault(finding)
    console.print()
    if not blame:
        print_hanging(console, "  ", f"an unknown line {finding['reason']}")
        return
    function = "" if blame["function"] == "<module>" else f" in {blame['function']}"
    print_hanging(console, "  ", cite(blame, report) + function)
    gutter = f"  {blame['line']} | "
    if blame["source"]:
        print_hanging(console, gutter, blame["source"].strip(), "cyan")
    print_hanging(console, "|".rjust(len(gutter) - 1) + " ", finding["reason"], "cyan")


def _print_peak_in_full(console: Console, report: ReportData) -> None:
    peak = report["peak"]
    print_sizes(console, overview.peak_title(peak), overview.peak_parts(peak), peak["bytes"])
    lines = [
        (line["bytes"], f"{line['part']}, {cite(line, report)}  {(line['source'] or '').strip()}")
        for line in peak["lines"][:_MOST_PEAK_LINES]
    ]
    modules = [(row["bytes"], row["module"]) for row in peak["modules"][:_MOST_PEAK_LINES]]
    # The largest tensors have said both, unless the memory is in what grew.
    errors = (finding["error"] for finding in report["findings"] if "error" in finding)
    if any(error["tensors"] and error["cause"] in ABOUT_TENSORS for error in errors):
        lines = modules = []
    remedies = [(remedy["saves"], remedy["advice"]) for remedy in peak["remedies"]]
    # An error cut the peak short, so a saving is no share of it.
    for title, rows, whole in (
        ("by the line that made it", lines, peak["bytes"]),
        ("activations by module", modules, peak["bytes"]),
        ("what would save the most, by estimate", remedies, 0),
    ):
        if rows:
            print_sizes(console, title, rows, whole)


def _print_timeline(console: Console, report: ReportData) -> None:
    index = leading_process(report)
    series = None if index is None else memory_series(report, index)
    for finding in report["findings"][:1]:
        if finding["resident"]:
            series = resident_series(report["processes"][finding["process"]])
    if series and len(series.seconds) >= _LEAST_PLOTTED_POINTS:
        console.print()
        print_plot(console, series)


def _ran_out(report: ReportData) -> bool:
    return report["end"]["how"] == "out-of-memory" or any("error" in f for f in report["findings"])


def show_report(console: Console, report: ReportData) -> None:
    findings = report["findings"]
    blind_spots = overview.blind_spots(report)
    verdict = blind_spots if findings else overview.verdict(report)
    headlines = [overview.ending(report), verdict]
    for headline in filter(None, reversed(headlines) if blind_spots else headlines):
        print_headline(console, headline)
    for finding in findings[:_MOST_FINDINGS]:
        console.print()
        print_headline(console, finding["summary"])
        _print_blame(console, finding, report)
        print_notes(console, finding_rows(finding, report))
    ran_out = _ran_out(report)
    if findings or ran_out:
        _print_timeline(console, report)
    if report["peak"]["bytes"] and ran_out:
        _print_peak_in_full(console, report)
    if findings or ran_out:
        console.print()
    if len(findings) > _MOST_FINDINGS:
        print_hanging(
            console, "  ", f"{len(findings) - _MOST_FINDINGS} more findings are in --json"
        )
    if report["peak"]["bytes"] and not ran_out:
        console.print(f"  {overview.peak_sentence(report['peak'])}", soft_wrap=True)
    for caveat in overview.caveats(report):
        print_hanging(console, "  note: ", caveat)
    if findings and report["recording"]:
        console.print(printable(f"  recorded in {report['recording']}"), soft_wrap=True)


def print_report(report: ReportData, stream: TextIO) -> None:
    show_report(open_console(stream), report)


def report_text(report: ReportData) -> str:
    stream = io.StringIO()
    print_report(report, stream)
    return stream.getvalue().strip()


def outcome_text(outcome: Outcome) -> str:
    stream = io.StringIO()
    console = open_console(stream)
    print_headline(console, outcome.headline)
    print_options(console, outcome.options)
    for passage in passages(outcome.patch):
        console.print()
        print_hanging(console, "  ", f"{passage[0].file}:{max(passage[0].number, 1)}")
        for line in passage:
            console.print(f"  {_MARKS[line.role]}{printable(line.text)}", soft_wrap=True)
    print_notes(console, outcome.rows)
    return stream.getvalue().strip()


def show_inventory(console: Console, inventory: Inventory) -> None:
    print_headline(console, inventory.headline)
    for row in inventory.rows:
        lead = f"  {format_size(row.size):>10}  "
        console.print()
        print_hanging(console, lead, row.name, "cyan")
        for remark in row.remarks:
            print_hanging(console, " " * len(lead), remark)
        for number, line in enumerate((row.statement or "").splitlines()):
            label = "" if number else "to free:  "
            console.print(f"{label:>{len(lead)}}{printable(line)}", soft_wrap=True)
    for line in inventory.footer:
        console.print()
        print_hanging(console, "  ", line)


def inventory_text(inventory: Inventory) -> str:
    stream = io.StringIO()
    show_inventory(open_console(stream), inventory)
    return stream.getvalue().strip()


def print_inventories(report: ReportData, stream: TextIO) -> None:
    console = open_console(stream)
    for process in report["processes"]:
        if not process["inventory"]:
            continue
        inventory = describe_inventory(process, report)
        if len(report["processes"]) > 1:
            headline = f"{overview.process_name(process)}: {inventory.headline}"
            inventory = inventory._replace(headline=headline)
        console.print()
        show_inventory(console, inventory)


def print_growth_so_far(finding: FindingData, stream: TextIO) -> None:
    """One line, however narrow the terminal: it lands among the program's own output."""
    blame = line_at_fault(finding)
    place = f" at {blame['file'].rpartition('/')[2]}:{blame['line']}" if blame else ""
    rate = format_size(finding["bytes_per_iteration"])
    what = "resident memory" if finding["resident"] else growing_thing(finding["holder"])
    line = (
        f"whyoom: so far {what or 'memory'} grows by "
        f"{rate} per iteration{place}; Ctrl-C gives the full report"
    )
    open_console(stream).print(printable(line), style="bold", soft_wrap=True)


def print_budget(report: ReportData, judgement: Judgement, stream: TextIO) -> None:
    """A peak that is too high is shown in full, unless the report has done that."""
    console = open_console(stream)
    if judgement.outcome == "over" and not _ran_out(report):
        _print_peak_in_full(console, report)
        console.print()
    print_headline(console, judgement.sentence)


def budget_text(report: ReportData, judgement: Judgement) -> str:
    """With the sentence first, which is all that a summary of tests shows."""
    stream = io.StringIO()
    console = open_console(stream)
    print_headline(console, judgement.sentence)
    _print_peak_in_full(console, report)
    return stream.getvalue().strip()


def print_cannot_tell(stream: TextIO) -> None:
    line = "whyoom: warning: --fail-on-growth cannot tell whether memory grows, so it fails"
    open_console(stream).print(line, style="bold yellow", soft_wrap=True)
