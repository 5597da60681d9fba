"""Small tensors have their true values on the simulated GPU, and unknown ones are owned up to."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from whyoom import simulator
from whyoom.simulator.gpus import parse_gpus
from whyoom.simulator.simulation import Simulation
from whyoom.simulator.unknown_values import depends_on_values

PROGRAMS = Path(__file__).parent / "programs" / "simulated_values"


def simulate(program, how="values"):
    """The finished process, and the lines that it named."""
    with Simulation(parse_gpus("24GiB")) as simulation:
        environment = simulation.environment(os.environ)
        environment["VALUES_PACKAGE"] = str(Path(simulator.__file__).with_name("values"))
        command = [sys.executable, PROGRAMS / "start.py", how, PROGRAMS / program]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return done, depends_on_values(simulation.folder)


@pytest.mark.simulated
@pytest.mark.parametrize("how", ["values", pytest.param("old", marks=pytest.mark.slow)])
def test_known_values_equal_those_of_the_cpu(how):
    done, notes = simulate("known.py", how)
    assert (done.returncode, done.stderr, notes) == (0, "", [])
    assert done.stdout.endswith("random_numbers_of_the_host\n")


@pytest.mark.simulated
def test_names_each_line_that_decides_by_an_unknown_value_and_no_other():
    done, notes = simulate("unknown.py")
    assert done.stdout.endswith("finished\n"), done.stderr
    assert done.returncode == -signal.SIGKILL
    program = PROGRAMS / "unknown.py"
    lines = enumerate(program.read_text().splitlines(), 1)
    marked = [(str(program), number) for number, text in lines if text.endswith("# noted")]
    assert [(note["file"], note["line"]) for note in notes] == marked
    kinds = {note["what"] for note in notes}
    assert {"a branch", "a size", "the size of the result of nonzero"} <= kinds


@pytest.mark.simulated
def test_a_training_loop_is_exact_and_allocates_as_it_does_without_values():
    done, notes = simulate("training.py")
    assert (done.returncode, done.stderr, notes) == (0, "", [])
    *memory, scale = done.stdout.splitlines()
    assert float(scale) == 32
    assert len(memory) == 4
    assert memory == simulate("training.py", "bare")[0].stdout.splitlines()[:-1]


def test_notes_of_several_processes_are_merged_and_a_torn_one_is_dropped(tmp_path):
    early, late = ({"file": "/é b/train.py", "line": n, "what": "a branch"} for n in (9, 10))
    failure = {"file": None, "line": None, "what": "no values were computed"}
    assert depends_on_values(tmp_path) == []
    for process, notes in enumerate([[late, early], [early, failure]]):
        text = "".join(json.dumps(note) + "\n" for note in notes) + '{"file": "/a.py", "li'
        (tmp_path / f"unknown-values-{process}.jsonl").write_text(text)
    assert depends_on_values(tmp_path) == [failure, early, late]
