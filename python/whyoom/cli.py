"""The `whyoom` command."""

import argparse
import sys
from importlib import import_module

import whyoom
from whyoom.errors import WhyoomError
from whyoom.views.text import print_error

COMMANDS = ("run", "report", "explain", "fit", "fix")
USAGE_ERROR = 2
INTERRUPTED = 130


def main() -> int:
    parser = argparse.ArgumentParser(prog="whyoom", description=whyoom.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # A program that is to be run should not wait for the other commands' imports.
    for name in [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS:
        import_module(f"whyoom.commands.{name}").register(commands)
    try:
        arguments = parser.parse_args()
        status: int = arguments.handler(arguments)
    except WhyoomError as error:
        print_error(error)
        return USAGE_ERROR
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
