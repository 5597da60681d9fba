"""What the tests of faults share: a leaking program, and the check that it was not harmed."""

import functools
import sys
import textwrap

from harness import call, record

# Its graphs are spent, so they keep host memory only, which is the harder kind to see.
PREFACE = """
import os, sys, torch
torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.Linear(16, 16) for _ in range(8)))
kept = []

def step():
    loss = model(torch.randn(4, 16)).square().mean()
    loss.backward()
    kept.append(loss)

def train(steps):
    for _ in range(steps):
        step()
"""
STEPS = 200
RESULT = "print(sum(loss.item() for loss in kept), model[0].bias.grad.tolist())"


def program(body):
    """`body` must make STEPS steps in all."""
    return f"{PREFACE}\nSTEPS = {STEPS}\n{textwrap.dedent(body)}\n{RESULT}\n"


@functools.cache
def result_alone():
    return call([sys.executable, "-c", program("train(STEPS)")], ".").stdout


def record_unharmed(folder, body="train(STEPS)", **options):
    run = record(folder, program(body), **options)
    assert run.status == 0, run.err
    assert result_alone() and result_alone() in run.out, run.out + run.err
    return run


def assert_leak_is_named(run, line="kept.append"):
    assert run.findings, run.err
    finding = run.findings[0]
    assert (finding["holder"], finding["kind"]) == ("kept[*].grad_fn", "graph-kept"), run.err
    assert finding["blame"]["line"] == run.line(line), run.err
