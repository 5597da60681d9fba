"""Runs a program's checks, and prints how each went as one line of JSON."""

import gc
import json
import os
import traceback

import torch

MIB = 2**20


def run(*checks):
    results = {}
    for check in checks:
        try:
            check()
            results[check.__name__] = None
        except Exception:
            results[check.__name__] = traceback.format_exc()
    if os.environ.get("RANK", "0") == "0" or any(results.values()):
        print(json.dumps(results), flush=True)


def emptied():
    """What is allocated once everything that can be freed is."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return torch.cuda.memory_allocated()


def beyond_result(work):
    """The most that the work allocates at once, beyond what it returns."""
    torch.cuda.reset_peak_memory_stats()
    result = work()
    extra = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    del result
    return extra
