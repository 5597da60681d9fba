"""Words a diff, once for all three of its views. In sentences, backticks mark code."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from whyoom.diff.model import Diff, FindingChange, LineChange, PackageChange
from whyoom.report.messages.phrases import count
from whyoom.sizes import format_size

# A row is listed from this share of the largest change in its table.
_LISTED_SHARE = 0.01
_MOST_PACKAGES = 8
_MOST_FINDINGS = 8


class Row(NamedTuple):
    before: int | None
    after: int | None
    name: str
    remark: str = ""
    source: str = ""

    @property
    def change(self) -> int | None:
        return None if self.before is None or self.after is None else self.after - self.before

    @property
    def cells(self) -> tuple[str, str, str]:
        """The change, before and after."""
        return signed_size(self.change), _size(self.before), _size(self.after)


class Table(NamedTuple):
    title: str
    rows: list[Row]
    rest: str | None  # what is left out


class Outline(NamedTuple):
    headline: str
    budget: str | None
    tone: Literal["good", "bad", "plain"]
    tables: list[Table]
    remarks: list[tuple[str, str]]  # a label and a sentence


def _size(size: int | None) -> str:
    return "?" if size is None else format_size(size) if size else "0"


def signed_size(change: int | None) -> str:
    return "+" * ((change or 0) > 0) + _size(change)


def _headline(diff: Diff) -> str:
    before, after = diff["peak"]["before"], diff["peak"]["after"]
    old, new = (run["device"] for run in (diff["runs"]["before"], diff["runs"]["after"]))
    if before == after and old == new:
        return f"the peak is the same: {format_size(after)} of tensors on {new}"
    share = abs(after - before) / before if before else 0
    percent = (
        f"{share:,.0%}" if share >= 0.1 else f"{share:.1%}" if share >= 0.001 else "under 0.1%"
    )
    return (
        f"the peak {'rose' if after > before else 'fell'} by {format_size(abs(after - before))}"
        f"{f' ({percent})' if before else ''}, from {format_size(before)}"
        f"{f' on {old}' if old != new else ''} to {format_size(after)} on {new}"
    )


def _line_row(line: LineChange) -> Row:
    was, remarks = line["was"], [line["part"]]
    if was and was["file"] != line["file"]:
        remarks.append(f"was {was['file']}:{was['line']}")
    elif was and was["line"] != line["line"]:
        remarks.append(f"was line {was['line']}")
    remarks += ["edited"] * line["edited"]
    name = f"{line['file']}:{line['line']}"
    return Row(line["before"], line["after"], name, ", ".join(remarks), line["source"] or "")


def _table(title: str, rows: Iterable[Row], most: int) -> Table:
    changed = sorted((row for row in rows if row.change != 0), key=lambda r: -abs(r.change or 0))
    least = _LISTED_SHARE * max((abs(row.change or 0) for row in changed), default=0)
    shown = [row for row in changed if row.change is None or abs(row.change) >= least][:most]
    rest = [row.change for row in changed if row not in shown]
    total = "" if None in rest else f", {signed_size(sum(filter(None, rest)))} in all"
    return Table(title, shown, f"and {len(rest):,} more{total}" if rest else None)


def _tables(diff: Diff, most: int) -> list[Table]:
    parts = (Row(sizes["before"], sizes["after"], part) for part, sizes in diff["parts"].items())
    modules = (
        Row(
            row["before"], row["after"], row["module"], f"{row['count']} alike" * (row["count"] > 1)
        )
        for row in diff["modules"]
    )
    lines = list(map(_line_row, diff["lines"]))
    rest = Row(diff["no_line"]["before"], diff["no_line"]["after"], "no line", "mostly parameters")
    lines += [rest] if rest.change else []
    tables = [
        _table("by part", parts, len(diff["parts"])),
        _table("by the line that made it", lines, most),
        _table("activations by module", modules, most),
    ]
    return [table for table in tables if table.rows]


def _finding(finding: FindingChange) -> tuple[str, str]:
    text = finding["summary"]
    if finding["file"]:
        text += f"; see `{finding['file']}:{finding['line']}`"
    if finding["change"] == "unseen":
        return "unseen", f"{text}. The later run did not show this, but could not rule it out."
    if finding["change"] == "kept" and finding["before"] != finding["after"]:
        text += f". It was {_size(finding['before'])} per iteration"
    return "still" if finding["change"] == "kept" else finding["change"], text + "."


def _package(package: PackageChange) -> str:
    name, before, after = package["name"], package["before"], package["after"]
    if before and after:
        return f"{name} {before} to {after}"
    return f"{name} {before or after} {'removed' if before else 'added'}"


def _remarks(diff: Diff) -> Iterator[tuple[str, str]]:
    findings, packages = diff["findings"], diff["packages"]
    yield from map(_finding, findings[:_MOST_FINDINGS])
    if rest := findings[_MOST_FINDINGS:]:
        yield "and", f"{count(len(rest), 'more finding')}, in `--json`."
    before, after = diff["reserved"]["before"], diff["reserved"]["after"]
    if before and after and before != after:
        yield "reserved", f"PyTorch's reserve peaked at {_size(before)}, then at {_size(after)}."
    if packages:
        more = len(packages) - _MOST_PACKAGES
        listed = ", ".join(map(_package, packages[:_MOST_PACKAGES]))
        yield "packages", listed + f", and {more:,} more in `--json`" * (more > 0) + "."
    for note in diff["notes"]:
        yield "note", note


def outline(diff: Diff, most_rows: int) -> Outline:
    budget, peak = diff["budget"], diff["peak"]
    tone: Literal["good", "bad", "plain"] = "plain"
    if any(finding["change"] == "new" for finding in diff["findings"]):
        tone = "bad"
    elif budget and budget["outcome"] != "unknown":
        tone = "good" if budget["outcome"] == "within" else "bad"
    elif not budget and peak["after"] > peak["before"]:
        tone = "bad"
    summary = budget["summary"] if budget else None
    return Outline(_headline(diff), summary, tone, _tables(diff, most_rows), list(_remarks(diff)))
