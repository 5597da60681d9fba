"""The `sitecustomize` of a simulation, which links to it and to the modules that it names.

It runs first in every Python process of the job, so it imports nothing until PyTorch is imported.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _AfterImport:
    """Calls `install()` of one of our modules as soon as one of PyTorch's has been run."""

    def __init__(self, theirs: str, ours: str) -> None:
        self._theirs = theirs
        self._ours = ours
        self._searching = False

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: object = None
    ) -> "ModuleSpec | None":
        if name != self._theirs or self._searching:
            return None
        from importlib.util import find_spec

        self._searching = True
        try:
            spec = find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            run = spec.loader.exec_module

            def exec_module(module: "ModuleType") -> None:
                run(module)
                __import__(self._ours).install(os.environ["WHYOOM_SIM_FOLDER"])

            vars(spec.loader)["exec_module"] = exec_module
        return spec


def _run_the_one_we_shadow() -> None:
    ours = sys.modules.pop("sitecustomize")
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.path.append(os.path.dirname(__file__))
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    if os.environ.get("WHYOOM_SIM_ONE_RANK") == "1":
        sys.meta_path.insert(0, _AfterImport("torch.distributed", "_whyoom_lone_rank"))
    if os.environ.get("WHYOOM_SIM_VALUES") == "1":
        sys.meta_path.insert(0, _AfterImport("torch.cuda", "_whyoom_values"))
    _run_the_one_we_shadow()
