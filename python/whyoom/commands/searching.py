"""What `fix` and `fit` share when they try changes on a program."""

import argparse
import signal

from whyoom.errors import WhyoomError


def check_seconds(arguments: argparse.Namespace, *options: str) -> None:
    for option in options:
        if not getattr(arguments, option) >= 0:
            raise WhyoomError(f"--{option} takes a number that is 0 or more")


def treat_signals_as_interrupts() -> None:
    """A trial run has a session of its own, so we must live to stop it."""
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
