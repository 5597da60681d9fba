"""Records the cases again, into cases/ here. `make recordings ONLY="NAME ..."` runs it."""

import json
import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from harness import build_library, record
from judging import FAULTY, HEALTHY, STORE, case_named

MASK = 2**64 - 1
# It crashes whatever takes a heap snapshot. It goes before the first line, so that no line moves.
CRASH = "import os, libsized; crash = type('T', (libsized.Sized,), {})(); crash.work = os.abort; "


def checksum(data):
    """As wo_hash_bytes in src/base/map.c."""
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 & MASK
    value = (value ^ value >> 29) * 0xBF58476D1CE4E5B9 + len(data) & MASK
    value = (value ^ value >> 32) * 0x94D049BB133111EB & MASK
    return (value ^ value >> 31 | 1 << 62).to_bytes(8, sys.byteorder)


def anonymous(data, folder, host):
    """Each string keeps its offset: what replaces it is shorter, and is padded with NULs."""
    start = next(index for index in range(9, 20) if data[index] < 128) + 1
    size = sum((byte & 127) << 7 * index for index, byte in enumerate(data[9:start])) // 2
    homes = {folder: "/case", sys.prefix: "/env", sys.base_prefix: "/py", STORE.parents[2]: "/src"}
    strings = []
    for old in data[start : start + size].split(b"\0"):
        new = b"h" if old == host.encode() else old
        for home, name in homes.items():
            new = new.replace(os.fsencode(f"{home}/"), f"{name}/".encode())
        assert len(new) <= len(old), old
        strings.append(new.ljust(len(old), b"\0"))
    body = data[:start] + b"\0".join(strings) + data[start + size : -8]
    return body + checksum(body)


def store(name, folder):
    """Keeps the run in `folder` without the paths and the name of the machine that made it."""
    shutil.rmtree(STORE / name, ignore_errors=True)
    (STORE / name).mkdir(parents=True)
    (launch,) = (json.loads(path.read_text()) for path in folder.glob("run/*.launch"))
    for number, path in enumerate(sorted(folder.glob("run/*.whyoom"))):
        data = anonymous(path.read_bytes(), folder.resolve(), launch["host"])
        (STORE / name / f"{number}.whyoom").write_bytes(data)
    launch |= {"command": ["python", "train.py"], "directory": "/case", "host": "h"}
    (STORE / name / "h.launch").write_text(json.dumps(launch | {"oom_counter": ""}) + "\n")


def programs():
    """The name, source and flags of each recording."""
    for variant, cases in (("faulty", FAULTY), ("fixed", HEALTHY)):
        for case in cases:
            yield f"{case.name}.{variant}", (case / f"{variant}.py").read_text(), ()
    unrolled = (case_named("gru-unrolled-loss") / "faulty.py").read_text()
    yield "gru-unrolled-loss.limited", unrolled, ("--limit", "25MiB")
    batches = (case_named("finalizers-hold-batches") / "faulty.py").read_text()
    yield "finalizers-hold-batches.unwalkable", CRASH + batches, ()


def main(wanted):
    for name, source, flags in programs():
        if not wanted or any(word in name for word in wanted):
            with tempfile.TemporaryDirectory() as folder:
                if source.startswith(CRASH):
                    build_library(Path(folder), "sized", "-I", sysconfig.get_path("include"))
                store(name, record(Path(folder), source, *flags).folder)
            print(name, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
