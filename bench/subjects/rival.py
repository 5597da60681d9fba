"""Runs a workload under one of PyTorch's own recorders: rival.py RECORDER SCRIPT [ARGS]."""

import os
import runpy
import sys

import torch

recorder, sys.argv = sys.argv[1], sys.argv[2:]
if recorder == "history":
    torch.cuda.memory._record_memory_history(max_entries=100_000)
else:
    import torch._dynamo  # as an optimizer would, but before there is a profiler to watch it

    profiler = torch.profiler.profile(profile_memory=True, with_stack=True)
    profiler.start()
runpy.run_path(sys.argv[0], run_name="__main__")
sys.stdout.flush()
# Only the loop is timed, and the profiler would take minutes to sort its events.
os._exit(0)
