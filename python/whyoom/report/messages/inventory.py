"""What an inventory says: the tensors that are held at one moment, by holder."""

from typing import NamedTuple

from whyoom.report.messages.phrases import Json, cite, count, holder_name, scoped_name
from whyoom.sizes import format_size

_MOST_ROWS = 12
# A holder of less than this share of the whole is only counted.
_LEAST_SHARE = 0.002


class Row(NamedTuple):
    size: int
    name: str
    remarks: list[str]
    statement: str | None = None  # frees it


class Inventory(NamedTuple):
    headline: str
    rows: list[Row]
    footer: list[str]


def root_name(holder: Json) -> str:
    if holder["root"] == "cycle":
        return f"a reference cycle: {holder['path']}" if holder["path"] else "a reference cycle"
    return holder_name(holder | {"owner": None})  # the whole path, never a shorthand


def _size(entry: Json) -> int:
    return int(entry["bytes"])


def main_entries(inventory: Json) -> list[Json]:
    entries = sorted(inventory["entries"], key=_size, reverse=True)
    least = _LEAST_SHARE * sum(map(_size, entries))
    return [entry for entry in entries[:_MOST_ROWS] if _size(entry) >= least]


def plain_row(entry: Json, report: Json) -> Row:
    holder = entry["holder"]
    contents = f"{count(holder['storages'], 'tensor')} on {entry['device']}"
    if holder["graph_nodes"]:
        contents += f", with a graph of {count(holder['graph_nodes'], 'autograd node')}"
    if entry["made_at"]:
        contents += f", made at {cite(entry['made_at'], report)}"
    name = scoped_name(holder) if holder["root"] == "variable" else root_name(holder)
    return Row(entry["bytes"], name, [contents])


def summarise(inventory: Json, rows: list[Row], when: str) -> Inventory:
    totals = sorted(inventory["devices"], key=_size, reverse=True)
    devices = {total["device"]: total["bytes"] for total in totals}
    amounts = " and ".join(f"{format_size(size)} on {name}" for name, size in devices.items())
    rest = sum(devices.values()) - sum(row.size for row in rows)
    return Inventory(
        f"tensors hold {amounts or 'no memory'} {when}",
        rows,
        [f"Smaller holders have another {format_size(rest)}."] if rest > 0 else [],
    )


def describe_inventory(process: Json, report: Json) -> Inventory:
    inventory = process["inventory"]
    rows = [plain_row(entry, report) for entry in main_entries(inventory)]
    return summarise(inventory, rows, f"at {inventory['ms'] / 1000:,.0f} s into the run")
