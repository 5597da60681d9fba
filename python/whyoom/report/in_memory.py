"""The report on recordings that this process has made of itself."""

import json
import sys
from collections.abc import Sequence

from whyoom import _engine
from whyoom.errors import WhyoomError
from whyoom.launch.run_dir import working_directory
from whyoom.report.load import complete_report
from whyoom.report.messages.phrases import Json


def _cells() -> dict[str, str]:
    """What IPython calls the cell that each of its made-up files stands for."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    numbers = getattr(getattr(shell, "compile", None), "_filename_map", {})
    return {file: f"In[{number}]" for file, number in numbers.items()}


def report_on(recordings: Sequence[bytes | None], allowed: Sequence[str] = ()) -> Json:
    if None in recordings:
        raise WhyoomError("whyoom cannot answer: the probe has stopped, or another thread uses it")
    report: Json = json.loads(_engine.report(list(filter(None, recordings)), ended=True))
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


def inventory_in(report: Json) -> Json:
    (process,) = report["processes"]
    inventory: Json = process["inventory"]
    if not inventory["complete"]:
        raise WhyoomError(f"the heap could not be walked, because {process['census_failure']}")
    return inventory
