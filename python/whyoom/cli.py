"""The `whyoom` command."""

import argparse
import sys
from importlib import import_module
from typing import NoReturn

import whyoom
from whyoom.commands.options import claim_outputs
from whyoom.commands.streams import abandon_stdout, prepare_streams
from whyoom.errors import WhyoomError
from whyoom.launch.run_dir import working_directory
from whyoom.launch.signals import keep_child_statuses
from whyoom.render.text import print_error
from whyoom.secrets import mask_text

COMMANDS = ("run", "attach", "report", "diff", "explain", "fit", "fix")
USAGE_ERROR = 2
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(mask_text(message))


class _ShowVersion(argparse.Action):
    """Looks the version up only when it is asked for, since that takes as long as starting."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"whyoom {version('whyoom')}", flush=True)
        parser.exit()


def _parse_arguments() -> argparse.Namespace:
    parser = _Parser(prog="whyoom", description=whyoom.__doc__)
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # A program that is to be run should not wait for the other commands' imports.
    for name in [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS:
        import_module(f"whyoom.commands.{name}").register(commands)
    return parser.parse_args()


def _describe(error: OSError) -> str:
    if isinstance(error, FileNotFoundError) and not working_directory():
        return "the working directory no longer exists; change to another"
    return ": ".join(map(str, filter(None, [error.filename, error.strerror or error])))


def main() -> int:
    prepare_streams()
    keep_child_statuses()
    try:
        arguments = _parse_arguments()
        claim_outputs(arguments)
        status: int = arguments.handler(arguments)
        sys.stdout.flush()
    except WhyoomError as error:
        print_error(error)
        return USAGE_ERROR
    except OSError as error:
        print_error(WhyoomError(_describe(error)))
        abandon_stdout()
        return USAGE_ERROR
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
