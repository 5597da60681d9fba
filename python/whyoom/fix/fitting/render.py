"""What `whyoom fix` says of a program that did not fit."""

import shlex
from collections.abc import Iterator

from rich.console import Console

from whyoom.fix.fitting.agreement import Verdict
from whyoom.fix.fitting.summary import rejection
from whyoom.fix.fitting.trials import Measured
from whyoom.fix.model import FittingData, FixData
from whyoom.render.layout import print_headline, print_notes
from whyoom.render.options import print_options
from whyoom.report.messages.phrases import count, growing_thing
from whyoom.secrets import mask_command
from whyoom.sizes import format_size


def describe(measured: Measured) -> str:
    """How one run went."""
    if measured.fault:
        return f"rejected: {measured.fault}"
    if measured.ran_out:
        return f"it runs out at {format_size(measured.peak)}"
    peak, rejected = f"peak {format_size(measured.peak)}", rejection(measured)
    if measured.agreement.verdict is Verdict.DRIFTS:
        return f"{peak}, but the results drift: {measured.agreement.worst.detail}"
    return f"{peak}, but {rejected}" if rejected else peak


def _verdict(fix: FixData, fitting: FittingData) -> str:
    if fix["proved"] and (after := fix["after"]):
        results = {
            "same": "with the same results",
            "drifts": "with results that drift by rounding",
            "unchecked": "but its results are unchecked",
        }[fitting["results"] or "unchecked"]
        return f"Proved: patched, it fits in {format_size(after['peak_bytes'])}, {results}."
    if fix["doubt"]:
        return f"Not proved: {fix['doubt']}."
    ending = "The time ran out; `--budget` gives more." if fitting["out_of_time"] else ""
    least = fitting["least"]
    if least and least <= fitting["room"]:
        return (
            f"A patch brings the tensors down to {format_size(least)}, but is not proved. {ending}"
        )
    if least:
        return f"Nothing that keeps the results fits: the least was {format_size(least)}. {ending}"
    return ending or "No change was found that lowers that and keeps the results."


def fitting_headline(fix: FixData, fitting: FittingData) -> str:
    if fitting["needs"] is None:
        return f"it runs out of memory, and could not be measured. {_verdict(fix, fitting)}"
    needs = f"{'at least ' * fitting['needs_more']}{format_size(fitting['needs'])}"
    return f"it needs {needs}, and {fitting['room_is']}. {_verdict(fix, fitting)}".strip()


def _compared(fix: FixData, fitting: FittingData) -> str:
    nouns = [(fix["values"], "update"), (fix["output"], "printed line"), (fix["files"], "file")]
    parts = [count(each["compared"], noun) for each, noun in nouns if each and each["compared"]]
    return " ".join(filter(None, [", ".join(parts), fitting["compared_on"]]))


def fitting_rows(fix: FixData, fitting: FittingData) -> Iterator[tuple[str, str]]:
    if fix["command"]:
        yield "command", shlex.join(mask_command(fix["command"]))
    if fitting["results"] in ("same", "drifts"):
        yield "compared", _compared(fix, fitting)
    if fix["proved"] and fix["after"] and fix["after"]["status"] is None:
        yield "not run", "the rest of the program; `--seconds` lets each run go on for longer"
    yield from (("warning", warning) for warning in fix["warnings"])
    for finding in fix["remaining"]:
        yield "remains", growing_thing(finding["holder"]) or finding["kind"]
        yield "advice", finding["advice"]
    if others := fitting["not_measured"]:
        yield "not tried", ", ".join(others)


def print_fitting(console: Console, fix: FixData, fitting: FittingData) -> None:
    console.print()
    print_headline(console, fitting_headline(fix, fitting))
    print_options(console, fix["options"])
    if rows := list(fitting_rows(fix, fitting)):
        print_notes(console, rows)
    console.print()
