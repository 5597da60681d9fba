"""Starts the probe in a process of the job, once the program imports torch."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def load_libraries() -> "Any":
    """whyoom/libraries.py, without its package. The simulator may have loaded it already."""
    from importlib.machinery import SourceFileLoader

    name, path = "_whyoom_libraries", os.path.normpath(f"{__file__}/../../../libraries.py")
    if name not in sys.modules:
        module = sys.modules[name] = type(sys)(name)
        module.__file__ = path
        SourceFileLoader(name, path).exec_module(module)
    return sys.modules[name]


def _died_of_memory() -> bool:
    error = getattr(sys, "last_value", None)
    names = [kind.__name__ for kind in type(error).__mro__]
    words = "".join(word for word in getattr(error, "args", ())[:1] if isinstance(word, str))
    signs = ("CPUAllocator", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    return "MemoryError" in names or "OutOfMemoryError" in names or any(s in words for s in signs)


class _ImportObserver:
    """A finder that finds nothing, so that no import goes differently or shows our frames."""

    def __init__(self, probe: "Any") -> None:
        self.probe = probe
        self.libraries = load_libraries()
        self.folder = os.environ["WHYOOM_FOLDER"]
        self.limit = int(os.environ.get("WHYOOM_LIMIT", "0"))
        self.started = False
        self.cap_gpus: Any = self.limit and __import__("_whyoom_limit").cap_gpus

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if self.started:
            self.probe.note_import()
        elif "torch._C" in sys.modules:
            self.start()
        cuda = self.cap_gpus and sys.modules.get("torch.cuda")
        if cuda and "set_per_process_memory_fraction" in vars(cuda):
            cap_gpus, self.cap_gpus = self.cap_gpus, None
            cuda._lazy_call(lambda: cap_gpus(self.limit, self.probe))

    def start(self) -> None:
        self.started = True
        self.libraries.find_own_code(sys._getframe())
        self.probe.start(
            self.folder,
            self.libraries.PACKAGE_MARKS,
            self.libraries.library_paths,
            self.libraries.own_paths,
            limit=self.limit,
            helper=any("from multiprocessing." in argument for argument in sys.orig_argv),
        )


def install() -> bool:
    """False if the probe was built for another Python."""
    path = os.environ["WHYOOM_PROBE"]
    import atexit
    from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec

    if not path.endswith(EXTENSION_SUFFIXES[0]):
        return False
    loader = ExtensionFileLoader("whyoom._probe", path)
    probe: Any = loader.create_module(ModuleSpec(loader.name, loader, origin=path))
    loader.exec_module(probe)
    # Registered first, so it runs after all of the program's own.
    atexit.register(lambda: probe.stop(_died_of_memory()))
    os.register_at_fork(after_in_child=probe.after_fork)
    sys.meta_path.insert(0, _ImportObserver(probe))
    return True
