"""What an inventory says: the tensors that are held right now, by holder."""

from typing import NamedTuple

from whyoom.report.messages.phrases import cite, count, full_name, scoped_name
from whyoom.report.model import (
    DeviceTotal,
    HolderData,
    HostEntry,
    InventoryData,
    InventoryEntry,
    Process,
    Reference,
    ReportData,
    present,
)
from whyoom.sizes import format_size
from whyoom.thresholds import LISTED_HOLDER_SHARE

_MOST_ROWS = 12
_MOST_HOST_ROWS = 4


class Row(NamedTuple):
    size: int
    name: str
    remarks: list[str]
    statement: str | None = None  # frees it


class Inventory(NamedTuple):
    headline: str
    rows: list[Row]
    footer: list[str]


def root_name(holder: Reference) -> str:
    if holder["root"] == "cycle":
        return f"a reference cycle: {holder['path']}" if holder["path"] else "a reference cycle"
    return full_name(holder)


def _name(holder: HolderData) -> str:
    return scoped_name(holder) if holder["root"] == "variable" else root_name(holder)


def _size(entry: DeviceTotal) -> int:
    return entry["bytes"]


def main_entries(inventory: InventoryData) -> list[InventoryEntry]:
    entries = sorted(inventory["entries"], key=_size, reverse=True)
    least = LISTED_HOLDER_SHARE * sum(map(_size, entries))
    return [entry for entry in entries[:_MOST_ROWS] if _size(entry) >= least]


def plain_row(entry: InventoryEntry, report: ReportData) -> Row:
    holder = entry["holder"]
    contents = f"{count(holder['storages'], 'tensor')} on {entry['device']}"
    if holder["graph_nodes"]:
        contents += f", with a graph of {count(holder['graph_nodes'], 'autograd node')}"
    if entry["made_at"]:
        contents += f", made at {cite(entry['made_at'], report)}"
    return Row(entry["bytes"], _name(holder), [contents])


def summarise(inventory: InventoryData, rows: list[Row], when: str) -> Inventory:
    totals = sorted(inventory["devices"], key=_size, reverse=True)
    devices = {total["device"]: total["bytes"] for total in totals}
    amounts = " and ".join(f"{format_size(size)} on {name}" for name, size in devices.items())
    rest = sum(devices.values()) - sum(row.size for row in rows)
    return Inventory(
        f"tensors hold {amounts or 'no memory'} {when}",
        rows,
        [f"Smaller holders have another {format_size(rest)}."] if rest > 0 else [],
    )


def _host_row(entry: HostEntry) -> Row:
    holder, size = entry["holder"], entry["bytes"]
    contents = "Python objects"
    if 2 * holder["array_bytes"] > size:
        contents = "arrays"
    elif holder["graph_nodes"]:
        contents = f"a graph of {count(holder['graph_nodes'], 'autograd node')}"
    return Row(size, _name(holder), [f"host memory, in {contents}"])


def describe_inventory(process: Process, report: ReportData, when: str | None = None) -> Inventory:
    inventory = present(process["inventory"])
    rows = [plain_row(entry, report) for entry in main_entries(inventory)]
    summary = summarise(inventory, rows, when or f"at {inventory['ms'] / 1000:,.0f} s into the run")
    host = sorted(map(_host_row, inventory["host"]), reverse=True)[:_MOST_HOST_ROWS]
    if not inventory["complete"]:
        summary.footer.append("The heap snapshot failed, so their holders are not known.")
    return summary._replace(rows=sorted(rows + host, reverse=True, key=lambda row: row.size))
