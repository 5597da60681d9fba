"""The report as HTML: a page of its own, or a notebook's output. It has no script, and loads
nothing."""

import functools
import re
import shlex
import textwrap
from pathlib import Path, PurePath

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from whyoom.render import overview
from whyoom.render.chain import chain_of
from whyoom.render.chart import Chart, draw_chart
from whyoom.render.finding import finding_rows, line_at_fault
from whyoom.render.options import option_rows
from whyoom.render.outcome import Outcome, passages
from whyoom.render.series import clock, leading_process, memory_series, resident_series
from whyoom.render.text import printable
from whyoom.report.messages.inventory import Inventory, describe_inventory
from whyoom.report.messages.libraries import keeping_library
from whyoom.report.messages.phrases import cite, count, scoped_name
from whyoom.report.messages.postmortem import describe_tensors
from whyoom.report.model import FindingData, Place, Process, ReportData
from whyoom.sizes import format_size

_CODE = re.compile(r"`([^`]+)`")
_UNIT = re.compile(r"(?<=\d) (?=[KMGT]iB)")
# These rows are drawn, or stand under the verdict.
_DRAWN_ROWS = ("held by", "and by", "held then", "fix")


def _as_text(value: object) -> object:
    is_raw = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value)) if is_raw else value


def _prose(text: str) -> Markup:
    """What stands between backticks becomes code."""
    pieces = enumerate(_CODE.split(printable(text)))
    return Markup().join(
        Markup("<code>%s</code>") % piece if i % 2 else piece for i, piece in pieces
    )


def _headline(text: str) -> str:
    return text[:1].upper() + text[1:]


def _title(text: str) -> Markup:
    """A closing aside is set smaller, and no line ends between a number and its unit."""
    main, aside = text, ""
    if text.endswith(")") and " (" in text:
        main, _, aside = text[:-1].rpartition(" (")
    title = _prose(_headline(main)) + (
        Markup(" <small>%s</small>") % _prose(aside) if aside else ""
    )
    return Markup(_UNIT.sub("&nbsp;", title))


def _excerpt(finding: FindingData) -> list[tuple[int, str]]:
    library = keeping_library(finding)
    places: list[Place] = [library] if library else list(finding["context"])
    while places and not (places[-1]["source"] or "").strip():
        places.pop()
    text = "\n".join(printable(place["source"] or "") for place in places)
    lines = textwrap.dedent(text).split("\n")
    return [(place["line"], line) for place, line in zip(places, lines, strict=False)]


def _details(finding: FindingData, report: ReportData) -> list[tuple[str, str]]:
    rows, label = [], ""
    if finding["counted_at"] and finding["holders"] and "error" not in finding:
        rows.append(("counted", f"at iteration {finding['counted_at']:,}"))
    for own_label, text in finding_rows(finding, report):
        label = own_label or label
        if label not in _DRAWN_ROWS:
            rows.append((own_label, text))
    return rows


def _memory_chart(report: ReportData, index: int | None) -> Chart | None:
    series = None if index is None else memory_series(report, index)
    if index is None or not series:
        return None
    forecasts = (f["forecast"] for f in report["findings"] if f["process"] == index)
    return draw_chart(series, report["processes"][index], next(filter(None, forecasts), None))


def _resident_chart(process: Process) -> Chart | None:
    series = resident_series(process)
    return series and draw_chart(series, process)


def _command(report: ReportData) -> str:
    program, *arguments = report["command"] or [""]
    return shlex.join([PurePath(program).name, *arguments]) if program else ""


@functools.cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "size": format_size,
        "prose": _prose,
        "headline": _headline,
        "title": _title,
    }
    templates.globals |= {
        "chain_of": chain_of,
        "cite": cite,
        "clock": clock,
        "command": _command,
        "count": count,
        "describe_inventory": describe_inventory,
        "describe_tensors": describe_tensors,
        "details": _details,
        "excerpt": _excerpt,
        "leading_process": leading_process,
        "line_at_fault": line_at_fault,
        "memory_chart": _memory_chart,
        "option_rows": option_rows,
        "overview": overview,
        "passages": passages,
        "resident_chart": _resident_chart,
        "scoped_name": scoped_name,
    }
    return templates


def render_template(name: str, **values: object) -> str:
    return _templates().get_template(name).render(values)


def render_page(report: ReportData, outcome: Outcome | None = None) -> str:
    return render_template("page.html", report=report, outcome=outcome)


def render_cell(report: ReportData) -> str:
    return render_template("cell.html", report=report, inventory=None, outcome=None)


def render_inventory(inventory: Inventory) -> str:
    return render_template("cell.html", report=None, inventory=inventory, outcome=None)


def render_outcome(outcome: Outcome) -> str:
    return render_template("cell.html", report=None, inventory=None, outcome=outcome)
