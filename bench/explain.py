"""Times `whyoom explain` on a generated 1 GB log and a generated snapshot of a million events."""

import multiprocessing
import os
import pickle
import random
import subprocess
import sys
import tempfile
from pathlib import Path

MIB = 2**20


def write_log(path: Path) -> None:
    line = (
        "2031-01-02 03:04:05 INFO trainer: epoch 3 step {} lr 1.0e-04 eta 1:02:03 time 0.41 "
        "data_time 0.01 memory 10240 total loss 0.4213 cuda allocated 9.5 GiB\n"
    )
    piece = "".join(map(line.format, range(10_000))).encode()
    with path.open("wb") as log:
        while log.tell() < 10**9:
            log.write(piece)
        log.write(b"RuntimeError: CUDA out of memory. Tried to allocate 64.00 MiB")


def write_snapshot(path: Path) -> None:
    """Steps of 2,000 tensors, of 512 bytes to 64 MiB, freed in random order."""
    draw = random.Random(1)
    frames = [{"filename": "model.py", "line": n + 1, "name": "forward"} for n in range(200)]
    trace = []
    for _ in range(250):
        step = [
            {"addr": n * 64 * MIB, "size": int(2 ** draw.uniform(9, 26)), "stream": 0}
            for n in range(2000)
        ]
        for action in ("alloc", "free_completed"):
            trace += [t | {"action": action, "frames": draw.sample(frames, 20)} for t in step]
            draw.shuffle(step)
    path.write_bytes(pickle.dumps({"segments": [], "device_traces": [trace]}))


def main() -> None:
    for write in (write_log, write_snapshot):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "input")
            # In another process, as a child's peak memory starts from its parent's.
            writer = multiprocessing.Process(target=write, args=(path,))
            writer.start()
            writer.join()
            command = [sys.executable, "-m", "whyoom", "explain", str(path)]
            child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit("whyoom explain failed")
            print(
                f"{write.__name__.removeprefix('write_')}: {path.stat().st_size / 1e6:.0f} MB in "
                f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss // 1024} MiB"
            )


if __name__ == "__main__":
    main()
