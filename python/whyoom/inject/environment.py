"""The variables that put the probe into every Python process of a job."""

import os
from importlib.util import find_spec
from pathlib import Path

from whyoom.errors import WhyoomError


def probe_file() -> str:
    probe = find_spec("whyoom._probe")
    if not probe or not probe.origin:
        raise WhyoomError("whyoom was not built for this Python; install it again with pip")
    return probe.origin


def probe_environment(folder: Path, limit: int | None = None) -> dict[str, str]:
    """The environment in which every Python process records itself into `folder`."""
    search = [os.fspath(Path(__file__).with_name("boot")), os.environ.get("PYTHONPATH", "")]
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, search)),
        "WHYOOM_PROBE": probe_file(),
        "WHYOOM_FOLDER": os.fspath(folder.resolve()),
        "WHYOOM_LIMIT": str(limit or 0),
    }
