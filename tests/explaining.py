"""Runs `whyoom explain` in this process, for tests that are not about its command line."""

import contextlib
import io
import json
import sys
from unittest import mock

from shapes import assert_shape
from whyoom import cli
from whyoom.explain.model import MessageReport, SnapshotReport

EXPLAIN = [sys.executable, "-m", "whyoom", "explain"]


def call(*arguments):
    """The status, and what went to standard output and standard error."""
    with (
        mock.patch.object(sys, "argv", ["whyoom", "explain", *map(str, arguments)]),
        mock.patch.object(cli, "prepare_streams"),  # it would take the real descriptors
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        status = cli.main()
    return status, out.getvalue(), err.getvalue()


def explain_here(folder, data):
    """The JSON report on some bytes, and its text on one line."""
    source, path = folder / "input", folder / "report.json"
    source.write_bytes(data)
    status, out, err = call("--json", path, source)
    assert (status, err) == (0, "")
    report = json.loads(path.read_text())
    assert_shape(report, SnapshotReport if "snapshot" in report else MessageReport)
    return report, " ".join(out.split())
