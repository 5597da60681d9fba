"""Times the heap snapshot that a failed allocation sets off: heap_snapshot.py NODES [MODULE...]."""

import importlib
import os
import resource
import sys
import time

import torch
from resident import resident

for name in sys.argv[2:]:
    importlib.import_module(name)
weight = torch.ones(1, requires_grad=True)
optimizer = torch.optim.Adam([weight])
total = weight
for _ in range(int(sys.argv[1])):
    total = -total

before, start, used = resident("RssAnon"), time.perf_counter(), sum(os.times()[:4])
try:
    torch.empty(1 << 50)
except RuntimeError:
    print("seconds", time.perf_counter() - start)
print("cpu_seconds", sum(os.times()[:4]) - used)
print("child_bytes", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 - before)
print("kept_bytes", resident("RssAnon") - before, flush=True)
os._exit(0)
