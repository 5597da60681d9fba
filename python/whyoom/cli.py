"""The `whyoom` command."""

import argparse

import whyoom
from whyoom.commands import explain, fit, fix, report, run
from whyoom.errors import WhyoomError
from whyoom.views.console import print_error

USAGE_ERROR = 2
INTERRUPTED = 130


def main() -> int:
    parser = argparse.ArgumentParser(prog="whyoom", description=whyoom.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (run, report, explain, fit, fix):
        command.register(commands)
    try:
        arguments = parser.parse_args()
        status: int = arguments.handler(arguments)
    except WhyoomError as error:
        print_error(error)
        return USAGE_ERROR
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
