"""What holds a notebook's tensors now, in the notebook's own terms, and what frees each."""

import re
import sys
from typing import Any

from whyoom import _probe
from whyoom.inject.in_process import probe_on
from whyoom.notebook.failure import failed_frames
from whyoom.report.in_memory import inventory_in, report_on
from whyoom.report.messages.inventory import Inventory, Row, main_entries, plain_row, summarise
from whyoom.report.messages.phrases import cite
from whyoom.report.model import HolderData, InventoryEntry, Place, Reference, ReportData, Retainer

FREE_FAILURE = "%whyoom free"
_ERROR = "sys.last_value"
_UNDERSCORES = ("_", "__", "___")
_ROOT = re.compile(r"Out\[\d+\]|sys\.last_value|\w+")


def _path(reference: Reference) -> str:
    return reference["path"] or ""


class _Notebook:
    """The places where IPython keeps things, as variables for the heap snapshot to start from."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.roots: dict[str, object] = {}
        self.frames: dict[str | None, Place] = {}
        self.outputs: dict[str, str] = {}  # the variable that `%xdel` knows each by
        for frame, line in failed_frames():
            name, code = f"<frame {id(frame)}>", frame.f_code
            self.roots[name] = frame
            place = Place(file=code.co_filename, line=line, function=code.co_name, source=None)
            self.frames.setdefault(name, place)
        for number, value in shell.history_manager.output_hist.items():
            self._add_output(f"Out[{number}]", f"_{number}", value)
        for name in _UNDERSCORES:
            value = getattr(shell.displayhook, name)
            if not any(value is root for root in self.roots.values()):
                self._add_output(name, name, value)
        self.roots[_ERROR] = getattr(sys, "last_value", None)

    def _add_output(self, name: str, variable: str, value: object) -> None:
        self.roots[name] = value
        self.outputs[name] = variable

    def take_inventory(self) -> ReportData:
        shell = self.shell
        machinery = {"get_ipython()": shell, "get_ipython().displayhook": shell.displayhook}
        with probe_on():
            recording = _probe.inventory(self.roots, machinery, shell.user_ns_hidden)
        return report_on([recording])

    def is_variable(self, retainer: Retainer) -> bool:
        """Whether `del` reaches it: a global of the notebook, or of a module that it imported."""
        module, _, _ = _path(retainer).rpartition(".")
        if retainer["scope"] or retainer["in_library"] or retainer["path"] in self.roots:
            return False
        if module:
            return module in sys.modules and self.shell.user_ns.get(module) is sys.modules[module]
        return retainer["path"] in self.shell.user_ns

    def is_failure(self, retainer: Reference) -> bool:
        return retainer["scope"] in self.frames or retainer["path"] == _ERROR

    def statement(self, entry: InventoryEntry) -> str | None:
        """Everything that leads to the tensors has to let go."""
        retainers = entry["keepers"]
        names = [_path(retainer) for retainer in retainers if self.is_variable(retainer)]
        lines = [f"del {', '.join(names)}"] if names else []
        outputs = {
            id(self.roots[path]): path for path in map(_path, filter(self.is_output, retainers))
        }
        lines += [f"%xdel {self.outputs[name]}" for name in outputs.values()]
        if any(map(self.is_failure, retainers)):
            lines.append(FREE_FAILURE)
        if entry["holder"]["root"] == "cycle":
            lines.append("import gc; gc.collect()")
        return "\n".join(lines) or None

    def is_output(self, retainer: Retainer) -> bool:
        return not retainer["scope"] and retainer["path"] in self.outputs

    def _others(self, entry: InventoryEntry, root: str) -> list[str]:
        names = []
        failed = any(map(self.is_failure, entry["keepers"]))
        for retainer in entry["keepers"]:
            if self.is_failure(retainer):
                names += [] if self.is_failure(entry["holder"]) else ["the last error's traceback"]
            elif retainer["path"] != root and not (failed and retainer["path"] == "sys"):
                kind = "the module " if retainer["in_library"] else ""
                names += [] if entry["holder"]["in_library"] else [f"{kind}`{retainer['path']}`"]
        return list(dict.fromkeys(names))

    def _has_old_model(self, holder: HolderData, root: str) -> bool:
        """A model claims its parameters first. What others are left with has lost its model."""
        if not holder["parameters"]:
            return False
        if holder["root"] == "cycle" or holder["scope"] in self.frames or root in self.outputs:
            return True
        value, torch = self.shell.user_ns.get(root), sys.modules["torch"]
        only_refers = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
        return isinstance(value, only_refers) or type(value) is torch.Tensor

    def row(self, entry: InventoryEntry, report: ReportData) -> Row:
        holder = entry["holder"]
        size, name, remarks, _ = plain_row(entry, report)
        match = _ROOT.match(_path(holder)) if holder["root"] == "variable" else None
        root = match[0] if match else ""
        if place := self.frames.get(holder["scope"]):
            name = f"{holder['path']} in {place['function']}(), {cite(place, report)}"
            remarks.append("a variable of the frame that failed, kept by `sys.last_traceback`")
        elif root in self.outputs:
            aliases = [
                f"`{alias}`"
                for alias in dict.fromkeys((self.outputs[root], *_UNDERSCORES))
                if alias != root and self.shell.user_ns.get(alias) is self.roots[root]
            ]
            also = f", also as {' and '.join(aliases)}" if aliases else ""
            remarks.append(f"a cell's result, which IPython keeps{also}")
        if holder["root"] == "cycle" and entry["keeps_frames"]:
            name = "the frames of an earlier error"
            remarks.append(
                "nothing refers to them but a cycle, which waits for the garbage collector"
            )
        elif self._has_old_model(holder, root):
            remarks.append(
                "has the parameters of a model that no variable names, such as one left from an "
                "earlier run of its cell"
            )
        if others := self._others(entry, root):
            remarks.append(f"also kept by {', '.join(others)}")
        return Row(size, name, remarks, self.statement(entry))


def holdings(shell: Any) -> Inventory:
    if "torch" not in sys.modules:
        return Inventory("torch has not been imported, so there are no tensors", [], [])
    notebook = _Notebook(shell)
    report = notebook.take_inventory()
    inventory = inventory_in(report)
    rows = [notebook.row(entry, report) for entry in main_entries(inventory)]
    summary = summarise(inventory, rows, "right now")
    if any(entry["device"] != "cpu" for entry in inventory["entries"]):
        summary.footer.append(
            "PyTorch keeps freed memory for its next tensors. `torch.cuda.empty_cache()` hands it "
            "back, for other processes."
        )
    return summary
