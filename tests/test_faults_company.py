"""Other allocators and other tools in the same process work, and so does whyoom."""

import json
import sys

import pytest

from faults import assert_leak_is_named, record_unharmed
from harness import call

# Another tracer is left in place, so the blame falls on the line that made what is held.
# From 3.14 on, coverage and pdb use sys.monitoring and set no tracer.
BLAMED = "loss = model" if sys.version_info < (3, 14) else "kept.append"


@pytest.mark.parametrize("library", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_with_another_allocator_preloaded(tmp_path, library):
    body = f"assert {library!r} in open('/proc/self/maps').read(); train(STEPS)"
    assert_leak_is_named(record_unharmed(tmp_path, body, env={"LD_PRELOAD": library}))


def test_under_coverage_every_line_is_still_counted(tmp_path):
    body = """
    train(STEPS)
    def late():
        return "traced after the heap snapshots"
    late()
    """
    program = ("-m", "coverage", "run", "--include=train.py", "train.py")
    run = record_unharmed(tmp_path, body, program=program)
    assert_leak_is_named(run, BLAMED)
    call([run.report["command"][0], "-m", "coverage", "json"], tmp_path)
    assert json.loads((tmp_path / "coverage.json").read_text())["totals"]["percent_covered"] == 100


def test_under_pdb_a_breakpoint_after_the_heap_snapshots_still_stops(tmp_path):
    body = """
    def late():
        return "stop here"
    train(STEPS)
    late()
    """
    commands = "break late\ncontinue\np 'stopped at', len(kept)\ncontinue\nquit\n"
    run = record_unharmed(tmp_path, body, program=("-m", "pdb", "train.py"), input=commands)
    assert "('stopped at', 200)" in run.out
    assert_leak_is_named(run, BLAMED)


def test_under_torch_profiler_no_event_is_lost_or_added(tmp_path):
    body = """
    with torch.profiler.profile(profile_memory=True, with_stack=True) as profile:
        train(STEPS)
    profile.export_chrome_trace("trace.json")
    """
    run = record_unharmed(tmp_path, body)
    assert_leak_is_named(run)
    names = [e["name"] for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]]
    assert names.count("aten::randn") == sum(name.endswith(": step") for name in names) == 200
    assert not [name for name in names if "data_ptr" in name or "get_objects" in name]
