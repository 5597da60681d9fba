"""Keeps experiment trackers from reporting a trial run, through their own variables.

Those that only write files, such as TensorBoard and Aim, need nothing.
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path

_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_START_ONLINE": "0",
    "COMET_MODE": "offline",
    "COMET_AUTO_LOG_DISABLE": "1",
}
_LOCAL_MLFLOW = ("/", ".", "file:", "sqlite:")
# These name things on the server, and MLflow fails if it cannot find them.
_MLFLOW_IDS = ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID")


def switch_trackers_off(environment: Mapping[str, str]) -> dict[str, str]:
    changed = {**environment, **_OFF}
    # MLflow has no switch, so a server is exchanged for a folder.
    server = environment.get("MLFLOW_TRACKING_URI")
    if server and not server.startswith(_LOCAL_MLFLOW):
        changed = {name: value for name, value in changed.items() if name not in _MLFLOW_IDS}
        changed["MLFLOW_TRACKING_URI"] = Path(tempfile.gettempdir(), "whyoom-mlruns").as_uri()
        changed["MLFLOW_ALLOW_FILE_STORE"] = "true"
    return changed
