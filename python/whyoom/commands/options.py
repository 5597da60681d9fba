"""What the commands share: their parsers' shape, and the options that name a file to write."""

import argparse
import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from whyoom.commands.destinations import (
    STDOUT,
    check_writable,
    claim,
    is_same_file,
    is_stream,
    write_output,
)
from whyoom.errors import WhyoomError
from whyoom.secrets import mask_command

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

# Each output option's own suffixes, the usual one first.
_SUFFIXES = {
    "json": (".json",),
    "html": (".html", ".htm"),
    "trace": (".json",),
    "markdown": (".md",),
}


def add_output(parser: argparse.ArgumentParser, option: str, what: str) -> None:
    parser.add_argument(
        option,
        type=lambda text: STDOUT if text == "-" else Path(text),
        metavar="FILE",
        help=f"also write {what}; - is standard output",
    )


def add_command(
    commands: Commands, name: str, summary: str, *examples: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=summary,
        epilog="examples:\n" + "\n".join(f"  {example}" for example in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_output(parser, "--json", "the report as JSON")
    return parser


def _possible_inputs(arguments: argparse.Namespace) -> set[str]:
    """All that the rest of the command line may name, as in `--config=a.json` or `sh -c '...'`."""
    words = ["/dev/stdin"]
    for name, value in vars(arguments).items():
        if name not in _SUFFIXES:
            values = value if isinstance(value, list) else [value]
            words += [str(one) for one in values if isinstance(one, str | Path)]
    pieces = [piece for word in words for piece in re.split(r"""[\s=,:;@<>|&"'\[\]]""", word)]
    return {*words, *pieces, *(word.partition("=")[2] for word in words)} - {""}


def claim_outputs(arguments: argparse.Namespace) -> None:
    """Refuse, before anything is read or run, an output that would cost the user a file.

    If one goes to standard output, all else that we print goes to standard error.
    """
    taken: dict[str, Path] = {}
    for name, suffixes in _SUFFIXES.items():
        if not (path := getattr(arguments, name, None)):
            continue
        check_writable(path)
        for other, used in taken.items():
            if is_same_file(path, used) and (path == used == STDOUT or not is_stream(path)):
                raise WhyoomError(f"--{other} and --{name} cannot both write {path}")
        taken[name] = path
        if is_stream(path):
            continue
        is_input = any(is_same_file(path, word) for word in _possible_inputs(arguments))
        if reason := "the command itself uses it" if is_input else claim(path, suffixes):
            raise WhyoomError(
                f"will not write {path}: {reason}. --{name} takes the name of a file to write, "
                f"as in `--{name} whyoom{suffixes[0]}`"
            )
    if STDOUT in taken.values():
        sys.stdout = sys.stderr


def write_json(path: Path | None, report: Mapping[str, object]) -> None:
    if path:
        command = report.get("command")
        masked = {"command": mask_command(command)} if command and isinstance(command, list) else {}
        write_output(path, json.dumps({**report, **masked}, indent=2) + "\n")
