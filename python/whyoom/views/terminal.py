"""A run's report, in a terminal."""

from typing import TextIO

from rich.console import Console

from whyoom.sizes import format_size
from whyoom.views import overview
from whyoom.views.console import open_console, printable
from whyoom.views.finding import finding_rows
from whyoom.views.layout import print_hanging, print_headline, print_notes, print_sizes
from whyoom.words.phrases import Json, cite

_MOST_FINDINGS = 5
_MOST_PEAK_LINES = 3


def _print_blame(console: Console, finding: Json, report: Json) -> None:
    blame = finding["blame"]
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


def _print_peak_in_full(console: Console, report: Json) -> None:
    peak = report["peak"]
    print_sizes(console, overview.peak_title(peak), overview.peak_parts(peak), peak["bytes"])
    lines = [
        (line["bytes"], f"{cite(line, report)}  {(line['source'] or '').strip()}")
        for line in peak["lines"][:_MOST_PEAK_LINES]
    ]
    modules = [(row["bytes"], row["module"]) for row in peak["modules"][:_MOST_PEAK_LINES]]
    remedies = [(remedy["saves"], remedy["advice"]) for remedy in peak["remedies"]]
    for title, rows in (
        ("by the line that made it", lines),
        ("activations by module", modules),
        ("what would save the most, up to", remedies),
    ):
        if rows:
            print_sizes(console, title, rows, peak["bytes"])


def print_report(report: Json, stream: TextIO) -> None:
    console = open_console(stream)
    findings = report["findings"]
    if ending := overview.ending(report):
        print_headline(console, ending)
    for finding in findings[:_MOST_FINDINGS]:
        console.print()
        print_headline(console, finding["summary"])
        _print_blame(console, finding, report)
        print_notes(console, finding_rows(finding, report))
    if not findings:
        print_headline(console, overview.verdict(report))
    ran_out = report["end"]["how"] == "out-of-memory" or any("error" in f for f in findings)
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
    if findings:
        console.print(printable(f"  recorded in {report['recording']}"), soft_wrap=True)


def print_growth_so_far(finding: Json, stream: TextIO) -> None:
    """One line, however narrow the terminal: it lands among the program's own output."""
    blame = finding["blame"]
    place = f" at {blame['file'].rpartition('/')[2]}:{blame['line']}" if blame else ""
    line = (
        f"whyoom: so far {finding['holder'] or 'memory'} grows by "
        f"{format_size(finding['bytes_per_iteration'])} a step{place}; Ctrl-C gives the full report"
    )
    open_console(stream).print(printable(line), style="bold", soft_wrap=True)
