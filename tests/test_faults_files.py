"""When the disk fails or the process is killed, what was recorded still opens."""

import signal

import pytest

from faults import PREFACE, assert_leak_is_named, program, record_unharmed
from harness import build_library, record, report_on


@pytest.fixture
def bad_disk(tmp_path):
    library = build_library(tmp_path, "bad_disk")
    return {"LD_PRELOAD": str(library), "BAD_FOLDER": str(tmp_path / "run")}


def test_a_full_disk_stops_only_the_recording(tmp_path, bad_disk):
    body = "train(STEPS - 10); open('full', 'w').close(); train(10)"
    run = record_unharmed(tmp_path, body, env=bad_disk)
    assert run.text.count("No space left on device") == 1
    assert_leak_is_named(run)
    assert report_on(tmp_path)["findings"][0]["holder"] == run.findings[0]["holder"]
    assert not list(tmp_path.glob("run/*.whyoom.part"))


def test_no_shared_mapping_is_needed(tmp_path, bad_disk):
    body = """
    import mmap
    train(STEPS)
    with open("run/mapped", "w+") as file:
        file.truncate(1)
        try:
            mmap.mmap(file.fileno(), 1)
        except OSError as error:
            print(error.strerror)
    """
    run = record_unharmed(tmp_path, body, env=bad_disk)
    assert "No such device" in run.out
    assert_leak_is_named(run)


def test_a_folder_deleted_halfway_is_made_again(tmp_path):
    body = "import shutil; train(STEPS // 2); shutil.rmtree('run', True); train(STEPS // 2)"
    run = record_unharmed(tmp_path, body)
    assert_leak_is_named(run)
    assert report_on(tmp_path)["end"]["status"] == 0


def test_a_folder_that_cannot_be_made_again_stops_only_the_recording(tmp_path):
    body = "os.rename('run', 'moved'); os.symlink('no/where', 'run'); train(STEPS)"
    run = record_unharmed(tmp_path, body)
    assert run.text.count("recording stopped: its file could not be written") == 1
    assert report_on(tmp_path, "moved")["processes"]


def test_a_kill_in_the_middle_of_a_write_leaves_the_one_before(tmp_path, bad_disk):
    run = record(tmp_path, program("train(STEPS); open('deadly', 'w').close()"), env=bad_disk)
    assert run.status == -signal.SIGKILL
    assert list(tmp_path.glob("run/*.whyoom.part"))
    assert_leak_is_named(run)


@pytest.mark.slow
def test_200_processes_killed_at_random_moments_all_open(tmp_path):
    """The delays reach from the fork itself, through writes, into heap snapshots."""
    body = """
import glob, random, signal, time
draw = random.Random(7)
for number in range(200):
    waits_for_file = number % 2
    reader, writer = os.pipe()
    if not (victim := os.fork()):
        while True:
            step()
            if waits_for_file and glob.glob(f"run/*-{os.getpid()}-*.whyoom"):
                waits_for_file = os.close(writer)
    os.close(writer)
    if waits_for_file:
        os.read(reader, 1)
    os.close(reader)
    time.sleep(2 ** draw.uniform(-12, -2))
    os.kill(victim, signal.SIGKILL)
    print(victim, os.waitpid(victim, 0)[1])
"""
    run = record(tmp_path, PREFACE + body)
    pids, statuses = zip(*(map(int, line.split()) for line in run.out.splitlines()), strict=True)
    assert (run.status, statuses) == (0, (signal.SIGKILL,) * 200), run.err
    opened = {process["pid"] for process in report_on(tmp_path)["processes"]}
    assert opened >= set(pids[1::2])
    assert len(opened) == len(list(tmp_path.glob("run/*.whyoom")))
