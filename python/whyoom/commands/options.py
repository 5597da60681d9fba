"""What the commands share: their parsers' shape and the `--json` file."""

import argparse
import json
import os
from pathlib import Path
from typing import Any, TypeAlias

from whyoom.errors import WhyoomError

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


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
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the report as JSON")
    return parser


def check_writable(path: Path | None) -> None:
    """Fail before a long run rather than after it."""
    if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        raise WhyoomError(f"cannot write {path}: its folder is missing or read-only")


def write_output(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise WhyoomError(f"cannot write {path}: {error.strerror}") from error


def write_json(path: Path | None, report: dict[str, Any]) -> None:
    if path:
        write_output(path, json.dumps(report, indent=2) + "\n")
