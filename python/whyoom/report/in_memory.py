"""The report on recordings that this process has made of itself."""

import json
import sys
from collections.abc import Sequence

from whyoom import _engine
from whyoom.errors import WhyoomError
from whyoom.launch.run_dir import working_directory
from whyoom.report.load import complete_report
from whyoom.report.model import InventoryData, ReportData, present


def _cells() -> dict[str, str]:
    """What IPython calls the cell that each of its made-up files stands for."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    numbers = getattr(getattr(shell, "compile", None), "_filename_map", {})
    return {file: f"In[{number}]" for file, number in numbers.items()}


def report_on(recordings: Sequence[bytes | None], allowed: Sequence[str] = ()) -> ReportData:
    if None in recordings:
        raise WhyoomError("whyoom cannot answer: the probe has stopped, or another thread uses it")
    report: ReportData = json.loads(_engine.report(list(filter(None, recordings)), ended=True))
    directory = str(working_directory() or "") or None
    report |= {
        "command": None,
        "directory": directory,
        "recording": None,
        "simulated": None,
        "cells": _cells(),
    }
    report["skipped"] = []
    return complete_report(report, allowed)


def inventory_in(report: ReportData) -> InventoryData:
    (process,) = report["processes"]
    inventory = present(process["inventory"])
    if not inventory["complete"]:
        raise WhyoomError(f"the heap snapshot failed, because {process['census_failure']}")
    return inventory
