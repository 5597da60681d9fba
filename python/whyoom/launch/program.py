"""The program that a command is to run, as the user named it."""

import argparse
import os
import platform
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.libraries import MINE_VARIABLE, package_paths


@dataclass(frozen=True)
class Program:
    command: list[str]
    script: Path | None = None


def add_program_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mine",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="count this installed package as your own code, and not as a library",
    )
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT [ARGS]",
        help="a Python script and its arguments, or `-- COMMAND` for a launcher such as torchrun",
    )


def program_from(arguments: argparse.Namespace) -> Program:
    if platform.libc_ver()[0] != "glibc" or not (3, 10) <= sys.version_info[:2] <= (3, 14):
        raise WhyoomError("whyoom records programs on CPython 3.10 to 3.14, on Linux with glibc")
    words: list[str] = arguments.program
    _pass_on_own_packages(arguments.mine, runs_this_python=words[:1] != ["--"])
    if arguments.module:
        return Program([sys.executable, "-m", *arguments.module, *words])
    if words[:1] == ["--"] and not (words[1:2] and words[1].endswith(".py")):
        return Program(_checked_command(words[1:]))
    words = words[1:] if words[:1] == ["--"] else words
    if not words:
        raise WhyoomError("name a script to run, as in `whyoom run train.py`")
    script = Path(words[0])
    if not script.exists():
        hint = f"; for a command, put `--` before {script}" if shutil.which(words[0]) else ""
        raise WhyoomError(f"there is no script {script}{hint}")
    return Program([sys.executable, *words], script)


def _pass_on_own_packages(options: list[str], runs_this_python: bool) -> None:
    """Every process of the job inherits them, and looks for them on its own search path."""
    names = [name.strip().rstrip("/") for option in options for name in option.split(",")]
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise WhyoomError(f"--mine takes a package's name, such as trainer, and not {name!r}")
        if runs_this_python and not package_paths(name):
            raise WhyoomError(f"--mine: this Python has no package {name} installed")
    if names:
        os.environ[MINE_VARIABLE] = ",".join(names)


def _checked_command(words: list[str]) -> list[str]:
    if not words:
        raise WhyoomError("name a command after `--`, as in `whyoom run -- torchrun train.py`")
    if not shutil.which(words[0]):
        raise WhyoomError(f"there is no command {words[0]}")
    if Path(words[0]).name.startswith("python") and {"-I", "-E", "-S"} & set(words[1:2]):
        raise WhyoomError(f"python {words[1]} skips the start-up hook that whyoom needs")
    return words
