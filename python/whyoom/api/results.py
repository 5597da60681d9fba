"""What the Python API returns."""

from dataclasses import dataclass, field

from whyoom.report.allowlist import is_growth
from whyoom.report.model import FindingData, ReportData


@dataclass(frozen=True)
class Holder:
    """One way to a tensor's memory, such as `self.cache["x"]`."""

    path: str
    function: str | None  # whose local variable the path starts at; None for any other start

    def __str__(self) -> str:
        return f"{self.path} in {self.function}()" if self.function else self.path


@dataclass(frozen=True)
class Finding:
    """Something to change, or in `Report.notes` something worth knowing."""

    kind: str
    summary: str
    holder: str | None
    file: str | None  # with `line`, where the memory is kept
    line: int | None
    bytes_per_iteration: int
    advice: str | None
    # The same for the same cause in another run, even if lines have moved or sizes differ.
    fingerprint: str = field(default="", compare=False, kw_only=True)


def _finding(facts: FindingData) -> Finding:
    blame = facts["blame"]
    return Finding(
        kind=facts["kind"],
        summary=facts["summary"],
        holder=facts["holder"],
        file=blame["file"] if blame else None,
        line=blame["line"] if blame else None,
        bytes_per_iteration=facts["bytes_per_iteration"],
        advice=facts.get("advice"),
        fingerprint=facts["fingerprint"],
    )


class Report:
    """A watch's result. It prints as `whyoom run` would, and shows as HTML in a notebook."""

    def __init__(self, data: ReportData) -> None:
        self.data: ReportData = data  # all that `--json` would write
        self.findings: list[Finding] = [_finding(facts) for facts in data["findings"]]
        self.notes: list[Finding] = [_finding(facts) for facts in data["notes"]]
        self.grows: bool = any(is_growth(facts) for facts in data["findings"])
        self.judged: bool = data["judged"]  # whether some loop went on long enough to tell
        self.unwatched: list[str] = data["unwatched"]  # what was not followed or not judged
        self.peak_bytes: int = data["peak"]["bytes"]

    # The views load rich and jinja2, which a test that passes has no need of.
    def __repr__(self) -> str:
        from whyoom.render.terminal import report_text

        return report_text(self.data)

    def html(self) -> str:
        """The page that `--html` would write."""
        from whyoom.render.page import render_page

        return render_page(self.data)

    def _repr_html_(self) -> str:
        from whyoom.render.page import render_cell

        return render_cell(self.data)
