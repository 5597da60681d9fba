"""This process's memory, as the kernel counts it."""

import re
from pathlib import Path


def resident(field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
