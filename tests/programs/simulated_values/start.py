"""`start.py HOW PROGRAM` runs a program on the simulated GPU. HOW is `values`, `bare` for none,
or `old` for values by the route of PyTorch 2.8 and earlier."""

import importlib.util
import os
import runpy
import sys
from pathlib import Path

import torch

how, program = sys.argv[1:]
if how == "old":
    vars(torch.library).pop("get_kernel", None)
if how != "bare":
    sys.path.append(os.path.join(os.environ["WHYOOM_SIM_FOLDER"], "python"))
    path = Path(os.environ["VALUES_PACKAGE"], "__init__.py")
    spec = importlib.util.spec_from_file_location("values_by_path", path)
    values = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(values)
    values.install(os.environ["WHYOOM_SIM_FOLDER"])
    assert "values_by_path.kernels" not in sys.modules
    assert "whyoom" not in sys.modules
runpy.run_path(program, run_name="__main__")
