"""Which files are a library's, and which are the user's own.

The probe and `explain` are handed these lists. A job's processes load this file by its path, so it
imports only what every Python has loaded by then.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import FrameType

# What stands before an installed package in a path, on any machine.
PACKAGE_MARKS = ["/site-packages/", "/dist-packages/"]
# What a path from another machine has in it, if it is of the standard library.
STANDARD_MARKS = ["/lib/python3.", "<frozen "]
# The names that `--mine` was given, with commas between.
MINE_VARIABLE = "WHYOOM_MINE"


def _spellings(*folders: str) -> "list[str]":
    both = [form(folder) for folder in folders if folder for form in (str, os.path.realpath)]
    return [os.path.join(folder, "") for folder in dict.fromkeys(both)]


# Besides the packages: this Python's standard library and commands, whyoom, and its simulator.
library_paths = _spellings(
    os.path.dirname(os.__file__),
    os.path.join(sys.prefix, "bin"),
    os.path.dirname(os.path.abspath(__file__)),
    os.path.dirname(os.path.realpath(__file__)),
    os.environ.get("WHYOOM_SIM_FOLDER", ""),
)
# The installed folders and files that are the user's all the same, in this process.
own_paths: "list[str]" = []


def _split(file: str) -> "tuple[str, str] | None":
    """The folder that packages are installed in, and the rest of the path."""
    ends = [file.rfind(mark) + len(mark) for mark in PACKAGE_MARKS if mark in file]
    return (file[: max(ends)], file[max(ends) :]) if ends else None


def is_installed(file: str) -> bool:
    return bool(_split(file)) or file.startswith((*library_paths, "<frozen "))


def is_library(file: str, own: "Iterable[str]" = own_paths) -> bool:
    return is_installed(file) and not file.startswith(tuple(own))


def within_library(file: str) -> "str | None":
    """`torch/nn/linear.py`, for a file of any machine's packages or standard library."""
    if parts := _split(file):
        return parts[1]
    _, mark, rest = file.rpartition(STANDARD_MARKS[0])
    minor, _, inner = rest.partition("/")
    return inner if mark and minor.isdigit() else None


def _lines(*path: str) -> "list[str]":
    try:
        with open(os.path.join(*path), encoding="utf-8", errors="replace") as file:
            return file.read().splitlines()
    except OSError:
        return []


def _search_path() -> "list[str]":
    folders = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    return [os.path.normpath(folder) for folder in dict.fromkeys(folders)]


def _distributions() -> "Iterator[tuple[str, str]]":
    """Each folder on the search path, with the name of each `NAME-VERSION.dist-info` in it."""
    for folder in _search_path():
        if os.path.isdir(folder) and os.access(folder, os.R_OK):
            names = os.listdir(folder)
            yield from ((folder, n) for n in names if n.endswith((".dist-info", ".egg-info")))


def _top_levels(folder: str, info: str) -> "set[str]":
    files = [line.partition(",")[0] for line in _lines(folder, info, "RECORD")]
    names = {file.partition("/")[0].removesuffix(".py") for file in files if file.endswith(".py")}
    return {name for name in names or _lines(folder, info, "top_level.txt") if name.isidentifier()}


def _normal(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


def package_paths(name: str) -> "list[str]":
    """The code of an installed package, by the name that it is imported or installed under. All
    that was installed with it counts, as `fairseq` does with `fairseq_cli`."""
    modules = {name}
    for folder, info in _distributions():
        together = _top_levels(folder, info)
        if name in together or _normal(name) == _normal(info.partition("-")[0]):
            modules |= together
    places = [
        os.path.join(folder, *module.split("."))
        for folder in _search_path()
        for module in sorted(modules)
    ]
    paths = [place + ending for place in places for ending in (os.sep, ".py")]
    return [path for path in dict.fromkeys(paths) if os.path.exists(path)]


def _is_console_script(file: str) -> bool:
    """Whether an installer wrote it, to call a package's function."""
    folder, name = os.path.split(file)
    return os.path.basename(folder) == "bin" and any(
        line.partition("=")[0].strip() == name
        for place in _distributions()
        for line in _lines(*place, "entry_points.txt")
    )


def _started_package(files: "list[str]") -> "list[str]":
    """The outermost package on the stack, if its own `import` led to PyTorch. One that only runs
    other code, as pytest and torchrun do, calls a function to load that."""
    installed = [parts for parts in map(_split, files) if parts]
    if not installed or not all(map(is_library, files)):
        return []
    name = installed[0][1].partition("/")[0].removesuffix(".py")
    paths = [] if name == "torch" else package_paths(name)
    inside = [depth for depth, file in enumerate(files[:-1]) if file.startswith(tuple(paths))]
    return paths if inside and files[inside[-1] + 1].startswith("<frozen importlib") else []


def find_own_code(importer: "FrameType | None" = None) -> None:
    """Settles what is the user's in this process. `importer` is the frame that imports PyTorch."""
    own_paths.clear()
    for name in filter(None, os.environ.get(MINE_VARIABLE, "").split(",")):
        own_paths.extend(package_paths(name))
    files: list[str] = []
    while importer:
        file = importer.f_code.co_filename
        if importer.f_globals.get("__name__") in ("__main__", "__mp_main__") and file[:1] != "<":
            if _is_console_script(file):
                library_paths.append(file)
            elif is_installed(file) and os.path.basename(os.path.dirname(file)) == "bin":
                own_paths.append(file)
        files[:0] = [] if file == "<string>" else [file]
        importer = importer.f_back
    own_paths.extend(_started_package(files))
