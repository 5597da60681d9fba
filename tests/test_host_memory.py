"""Growth that is in no tensor, and growth that is only a note."""

import pytest

from harness import STEP, build_library, record


def test_a_leak_inside_a_library_gets_its_line_and_the_way_around_it(tmp_path):
    build_library(tmp_path, "leaky")
    source = """
    import ctypes
    library = ctypes.CDLL("./libleaky.so")
    for _ in range(200):
        step()
        library.lose(100_000)
    """
    run = record(tmp_path, STEP + source)
    (finding,) = run.findings
    assert (finding["kind"], finding["blame"]["line"]) == ("native-leak", run.line("library.lose"))
    assert finding["bytes_per_iteration"] == pytest.approx(100_000, rel=0.2)
    assert "Upgrade it, or run this work in a subprocess" in run.text


def test_python_objects_are_weighed_without_any_tensor_being_kept(tmp_path):
    run = record(
        tmp_path,
        STEP + "\n    rows = []\n    for _ in range(60):\n        rows += step().tolist()\n",
    )
    (finding,) = run.findings
    assert (finding["holder"], finding["memory"]) == ("rows[*]", "host")
    assert finding["bytes_per_iteration"] == pytest.approx(64 * 64 * 40, rel=0.2)


def test_suspended_generators_are_no_tracebacks(tmp_path):
    source = """
    def rows(batch):
        yield from batch
    readers = []
    for _ in range(60):
        readers.append(rows(step()))
        next(readers[-1])
    """
    (finding,) = record(tmp_path, STEP + source).findings
    assert (finding["kind"], finding["holder"]) == ("values-kept", "readers[*]")


def test_a_list_that_contains_itself_is_a_cycle(tmp_path):
    source = """
    import gc
    gc.disable()
    for _ in range(100):
        pair = [step()]
        pair.append(pair)
    """
    (finding,) = record(tmp_path, STEP + source).findings
    assert (finding["kind"], finding["holder"]) == ("cycle-late", "list[*] -> the same list")


def test_a_loop_without_tensors_is_followed(tmp_path):
    source = """
        import numpy, torch
        frames = []
        for index in range(3000):
            frames.append(numpy.ones(20_000).cumsum())
    """
    (finding,) = record(tmp_path, source).findings
    assert (finding["holder"], finding["blame"]["line"]) == ("frames[*]", 4)


def test_descriptors_that_no_object_owns_are_counted(tmp_path):
    source = """
    import os
    for _ in range(300):
        step(), os.open(os.devnull, os.O_RDONLY)
    """
    (finding,) = record(tmp_path, STEP + source).findings
    assert finding["kind"] == "descriptors-kept"
    # A reading may fall on either side of the iteration's own open().
    assert finding["descriptors_per_100_iterations"] == pytest.approx(100, abs=1)


def test_pages_touched_for_the_first_time_are_only_unexplained(tmp_path):
    source = """
    bank = torch.empty(100, 1 << 18)
    for row in bank:
        row.fill_(step().sum())
    """
    run = record(tmp_path, STEP + source)
    assert run.findings == []
    assert run.report["processes"][0]["resident"]["unexplained_growth"] > 80 << 20
    assert "in no allocation that grew" in run.text


BY_DESIGN = {
    "bounded": """
    import collections
    kept = collections.deque(maxlen=9999)
    for _ in range(60):
        kept.append(step())
    """,
    "collected": """
    kept = [torch.randn(64, 64) for _ in range(200)]
    for _ in range(60):
        step()
    """,
    "small-values": """
    kept = []
    for _ in range(400):
        kept.append(step()[0].clone())
    """,
}


@pytest.mark.parametrize("kind", BY_DESIGN)
def test_growth_by_design_is_a_note(tmp_path, kind):
    run = record(tmp_path, STEP + BY_DESIGN[kind])
    assert (run.findings, [note["kind"] for note in run.report["notes"]]) == ([], [kind])


def test_a_short_run_says_so(tmp_path):
    run = record(tmp_path, STEP + "\n    kept = [step() for _ in range(4)]\n")
    assert (run.findings, run.report["judged"]) == ([], False)
    assert "too short to judge" in run.text
