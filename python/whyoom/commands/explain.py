"""`whyoom explain`: an out-of-memory message, a log that holds one, or a PyTorch snapshot."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import BinaryIO

from whyoom import _allocator
from whyoom.commands.options import Commands, add_command, write_json
from whyoom.errors import WhyoomError
from whyoom.explain.logs import explain_log
from whyoom.explain.model import MessageReport, SnapshotReport
from whyoom.explain.render_message import show_message
from whyoom.explain.render_snapshot import show_snapshot
from whyoom.explain.snapshots import MAGIC_SIZE, is_pickle, load_snapshot
from whyoom.libraries import PACKAGE_MARKS, STANDARD_MARKS
from whyoom.render.console import open_console

_STDIN = 0
# By their first bytes: the format, and the command that unpacks it into a pipe.
_COMPRESSED = {
    b"\x1f\x8b": ("gzip", "zcat"),
    b"BZh": ("bzip2", "bzcat"),
    b"\xfd7zXZ": ("xz", "xzcat"),
    b"\x28\xb5\x2f\xfd": ("zstd", "zstdcat"),
    b"\x04\x22\x4d\x18": ("lz4", "lz4cat"),
    b"PK\x03\x04": ("zip", "unzip -p"),
}


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "explain",
        "Explain an out-of-memory error, a killed job's log, or a PyTorch memory snapshot.",
        "whyoom explain                    then paste the error and press Ctrl-D",
        "whyoom explain train.log",
        "dmesg -T | whyoom explain         after a job that only said 'Killed'",
        "whyoom explain snapshot.pickle    from torch.cuda.memory._dump_snapshot()",
    )
    parser.add_argument(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="a log of any size or a snapshot (default: standard input)",
    )
    parser.set_defaults(handler=_explain)


def _explain(arguments: argparse.Namespace) -> int:
    report = _read(arguments.file)
    write_json(arguments.json, report)
    if "snapshot" in report:
        show_snapshot(open_console(sys.stdout), report)
    else:
        show_message(open_console(sys.stdout), report)
    return 0


def _read(file: str) -> MessageReport | SnapshotReport:
    piped = file == "-"
    name = "the input" if piped else file
    if piped and os.isatty(_STDIN):
        print("Paste the error, then press Ctrl-D on an empty line.", file=sys.stderr)
    try:
        with open(_STDIN if piped else Path(file), "rb", closefd=not piped) as stream:
            start = stream.read(MAGIC_SIZE)
            if start in {magic[:MAGIC_SIZE] for magic in _COMPRESSED}:
                _refuse_compressed(name, start + stream.peek())
            read = _read_snapshot if is_pickle(start) else _read_text
            return read(name, start, stream)
    except OSError as error:
        hint = "; to explain a message, pipe it in" if "out of memory" in file.lower() else ""
        raise WhyoomError(f"cannot read {name:.200}: {error.strerror}{hint}") from error
    except MemoryError as error:
        raise WhyoomError(f"there is not enough memory here to load {name}") from error


def _refuse_compressed(name: str, start: bytes) -> None:
    for magic, (kind, command) in _COMPRESSED.items():
        if start.startswith(magic):
            raise WhyoomError(
                f"{name} is compressed with {kind}; unpack it: {command} FILE | whyoom explain"
            )


def _read_text(name: str, start: bytes, stream: BinaryIO) -> MessageReport:
    report = explain_log(start, stream)
    if report is None:
        raise WhyoomError(
            f"{name} is not a snapshot and has no PyTorch out-of-memory message or other sign "
            "of a lack of memory; if the job ended without a word, run it under `whyoom run`"
        )
    return report


def _read_snapshot(name: str, start: bytes, stream: BinaryIO) -> SnapshotReport:
    try:
        snapshot = load_snapshot(start, stream)
        text = _allocator.explain_snapshot(snapshot, PACKAGE_MARKS + STANDARD_MARKS)
    except (WhyoomError, ValueError) as error:
        raise WhyoomError(f"cannot use {name} as a memory snapshot: {error}") from error
    report: SnapshotReport = json.loads(text)
    return report
