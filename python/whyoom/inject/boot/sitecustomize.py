"""Runs first in every Python process of a job, from PYTHONPATH. It prints nothing, and imports
nothing that the program would not have anyway. Python 2.7 has to be able to run it.
"""

import os
import sys


def _start():
    # type: () -> None
    is_recent = sys.hexversion >= 0x030A0000
    if is_recent and "WHYOOM_TRIAL" in os.environ:
        __import__("_whyoom_trial").install()
    if not os.environ.get("WHYOOM_PROBE"):
        return
    try:
        if not (is_recent and __import__("_whyoom_start").install()):
            __import__("_whyoom_unrecorded").install("")
    except Exception as error:
        __import__("_whyoom_unrecorded").install(str(error))


def _run_the_one_we_shadow():
    # type: () -> None
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", str(error).rpartition(" ")[2]) != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_start()
_run_the_one_we_shadow()
