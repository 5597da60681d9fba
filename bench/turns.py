"""Runs programs in turns of a few milliseconds, and counts the time that each one had.

A shared machine's speed drifts by a third from one second to the next. Programs that alternate
this quickly meet the same drift, so their times can be compared.
"""

import os
import select
import signal
import subprocess
import time
from dataclasses import dataclass, field

TURN_SECONDS = 0.02
# A program prints this line before its loop and after it.
MARK = b"mark\n"


@dataclass
class Player:
    process: subprocess.Popen
    output: bytes = b""
    seconds: list[float] = field(default_factory=list)  # between one mark and the next
    ended: bool = False

    def is_in_phase(self):
        return not self.ended and self.output.count(MARK) < len(self.seconds)

    def take_turn(self):
        start = time.perf_counter()
        os.killpg(self.process.pid, signal.SIGCONT)
        pipe = self.process.stdout.fileno()
        if select.select([pipe], [], [], TURN_SECONDS)[0]:
            chunk = os.read(pipe, 1 << 16)
            self.output += chunk
            self.ended = not chunk
        if not self.ended:
            os.killpg(self.process.pid, signal.SIGSTOP)
        self.seconds[-1] += time.perf_counter() - start


def enter(command, **options):
    """Starts a program, and holds it until `play`."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True, **options)
    os.killpg(process.pid, signal.SIGSTOP)
    return Player(process)


def play(players):
    """Runs them to their ends. Each waits at a mark for the others."""
    try:
        while not all(player.ended for player in players):
            for player in players:
                player.seconds.append(0.0)
            while playing := [player for player in players if player.is_in_phase()]:
                for player in playing:
                    player.take_turn()
    finally:
        for player in players:
            if not player.ended:
                os.killpg(player.process.pid, signal.SIGKILL)
            player.process.communicate()
