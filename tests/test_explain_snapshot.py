"""`whyoom explain` on snapshots, which are written here in PyTorch's layout."""

import os
import pickle
import subprocess

import pytest

from explaining import EXPLAIN, call, explain_here

MIB = 2**20
BASE = 0x7F00_0000_0000


def stack(line, file="/home/a/train.py"):
    return [
        {"filename": "??", "line": 0, "name": "torch::unwind::unwind()"},
        {"filename": "/v/site-packages/torch/nn/linear.py", "line": 9, "name": "forward"},
        {"filename": file, "line": line, "name": "step"},
        {"filename": file, "line": 99, "name": "<module>"},
    ]


def used(size, line=1, **more):
    fields = {"size": size * MIB, "requested_size": size * MIB, "frames": stack(line)}
    return fields | {"state": "active_allocated"} | more


def idle(size):
    return {"size": size * MIB, "requested_size": 0, "state": "inactive", "frames": []}


def segment(at, *blocks, **more):
    """Sizes and addresses are in MiB, here and below."""
    fields = {"device": 0, "stream": 0, "segment_type": "large", "address": BASE + at * MIB}
    return fields | {"total_size": sum(b["size"] for b in blocks), "blocks": list(blocks)} | more


def event(action, at, size, line=1):
    fields = {"action": action, "addr": BASE + at * MIB, "size": size * MIB}
    return fields | {"stream": 0, "frames": stack(line)}


def fresh(at, size, line=1):
    return [event("segment_alloc", at, size, line), event("alloc", at, size, line)]


def free(at, size):
    return [event("free_requested", at, size), event("free_completed", at, size)]


def snapshot(segments, trace=(), **settings):
    return {"segments": segments, "device_traces": [list(trace)], "allocator_settings": settings}


@pytest.fixture
def explain(tmp_path):
    return lambda data, protocol=4: explain_here(tmp_path, pickle.dumps(data, protocol))


@pytest.fixture
def refusal(tmp_path):
    def run(data, size=None):
        source = tmp_path / "snapshot.pickle"
        source.write_bytes(data)
        os.truncate(source, size or len(data))
        status, out, err = call(source)
        assert (status, out, err.count("\n")) == (2, "", 1)
        return err

    return run


def lines(sites):
    return [(site["made_at"]["line"], site["bytes"] // MIB) for site in sites]


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_bare_list_of_segments_gives_the_state(explain, protocol):
    pending = used(4, state="active_pending_free")
    segments = [segment(0, used(6, 10), idle(10), pending), segment(40, idle(30))]
    report, output = explain([*segments, segment(100, used(12, 20), used(8, 20))], protocol)
    state = report["snapshot"]
    parts = [state[key] // MIB for key in ("allocated", "pending", "releasable", "stranded")]
    assert (state["reserved"], parts) == (70 * MIB, [26, 4, 30, 10])
    assert lines(state["sites"]) == [(20, 20), (10, 6), (1, 4)]
    assert report["replay"]["peak_reserved"] is None
    assert "a/train.py:20 in step, from a/train.py:99" in output
    assert "There is no trace" in output


def test_the_old_layout_keeps_stacks_in_history(explain):
    history = [{"addr": BASE, "real_size": 19 * MIB, "frames": stack(7)}]
    block = {"size": 20 * MIB, "state": "active_allocated", "history": history}
    report, _ = explain({"segments": [segment(0, block)]})
    assert lines(report["snapshot"]["sites"]) == [(7, 19)]


def test_the_peak_comes_from_the_model_and_not_from_the_record(explain):
    trace = [event("segment_alloc", 0, 64), event("alloc", 0, 3)]
    report, output = explain(snapshot([segment(0, used(3), idle(61))], trace))
    assert report["replay"]["peak_reserved"] == 20 * MIB
    assert report["trace"]["peak_reserved"] == 64 * MIB
    assert "but the run reserved 64 MiB" in output


def test_a_trace_that_starts_mid_run_is_rewound(explain):
    # At the start: 40 MiB in use at 0, and 100 MiB at 200 with only its first 30 in use.
    trace = [event("alloc", 230, 70, 5), *fresh(400, 50, 6), *free(230, 70), *free(200, 30)]
    trace += [event("segment_free", 200, 100), *fresh(200, 12, 7)]
    segments = [segment(0, used(40, 4)), segment(200, used(12, 7)), segment(400, used(50, 6))]
    report, output = explain(snapshot(segments, trace))
    assert report["replay"]["peak_reserved"] == 190 * MIB
    assert (report["trace"]["at_start"], report["trace"]["at_peak"]) == (70 * MIB, 190 * MIB)
    assert lines(report["trace"]["peak_sites"][:3]) == [(5, 70), (6, 50), (4, 40)]
    assert "as the run did" in output


def test_an_expandable_trace_is_rewound(explain):
    trace = [*free(0, 50), event("segment_unmap", 0, 40)]
    trace += [event("segment_map", 80, 80), event("alloc", 75, 70)]
    final = segment(40, idle(10), used(25), used(70), idle(15), is_expandable=True)
    report, _ = explain(snapshot([final], trace, expandable_segments=True))
    assert report["replay"]["peak_reserved"] == report["trace"]["peak_reserved"] == 120 * MIB
    assert report["replay"]["settings"][1]["option"] == "expandable_segments:False"


def test_a_private_pool_serves_nothing_else(explain):
    segments = [segment(0, idle(100), segment_pool_id=(1, 0)), segment(200, used(50))]
    report, _ = explain(snapshot(segments, fresh(200, 50)))
    assert report["replay"]["peak_reserved"] == 150 * MIB
    assert report["snapshot"]["releasable"] == 0


def test_the_recorded_settings_are_used(explain):
    segments = [segment(0, idle(200)), segment(400, used(50))]
    report, _ = explain(snapshot(segments, fresh(400, 50), max_split_size=128 * MIB))
    assert report["replay"]["peak_reserved"] == 250 * MIB


def test_names_the_setting_that_would_have_saved_the_run(explain):
    failure = {"action": "oom", "size": 400 * MIB, "device_free": 100 * MIB, "frames": stack(8)}
    trace = [*fresh(0, 400), *free(0, 400), event("alloc", 0, 2), failure]
    report, output = explain(snapshot([segment(0, used(2), idle(398))], trace))
    own, expandable = report["replay"]["settings"][:2]
    assert own == {"option": None, "needs": 800 * MIB, "fits": False}
    assert expandable == {"option": "expandable_segments:True", "needs": 420 * MIB, "fits": True}
    assert report["replay"]["peak_reserved"] == 400 * MIB
    assert "request of 400 MiB with 100 MiB free, at a/train.py:8" in output
    assert "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True would save 380 MiB" in output


@pytest.mark.parametrize(
    ("keeps", "replaces", "growing"),
    [(range(20), False, [(3, 240)]), (range(5), False, []), (range(20), True, [])],
    ids=["leak", "warm-up", "replacement"],
)
def test_only_steady_growth_is_reported(explain, keeps, replaces, growing):
    segments, trace = [segment(0, idle(100))], []
    for step in range(20):
        trace += [event("alloc", 0, 100, 2), *free(0, 100)]
        if step in keeps:
            at = 200 + 20 * step
            trace += [*free(at, 12), event("alloc", at, 12, 3)] if replaces else fresh(at, 12, 3)
            segments.append(segment(at, used(12, 3)))
    report, _ = explain(snapshot(segments, trace))
    assert lines(report["trace"]["growing_sites"]) == growing


def test_gradients_within_one_step_are_not_growth(explain):
    segments, trace = [], fresh(0, 500, 2)
    for at in range(600, 1000, 20):
        trace += fresh(at, 12, 3)
        segments.append(segment(at, used(12, 3)))
    report, _ = explain(snapshot([*segments, segment(0, idle(500))], trace + free(0, 500)))
    assert report["trace"]["growing_sites"] == []


def test_the_fullest_device_is_the_one_described(explain):
    report, output = explain([segment(0, used(20, 1)), segment(0, used(60, 2), device=3)])
    assert (report["snapshot"]["reserved"], report["snapshot"]["device"]) == (80 * MIB, 3)
    assert lines(report["snapshot"]["sites"]) == [(2, 60)]
    assert "GPU 0 Tensors hold 20 MiB" in output


def test_an_empty_snapshot_says_so(explain):
    assert "is empty" in explain(snapshot([]))[1]


def test_file_names_stay_text(explain):
    _, output = explain([segment(0, used(20, frames=stack(1, "[red]{x}\x1b[2J.py")))])
    assert r"[red]{x}\x1b[2J.py:1" in output


def test_a_pickle_that_names_code_is_refused_unrun(refusal, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert "it names posix.mkdir" in refusal(pickle.dumps({"segments": MakesFolder()}))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("length", [2, 40, -1])
def test_a_pickle_that_is_cut_short_is_refused(refusal, protocol, length):
    assert "cut short" in refusal(pickle.dumps([segment(0, used(20))], protocol)[:length])


def test_a_pickle_over_the_size_limit_is_refused(refusal):
    assert "over the limit of 1 GiB" in refusal(pickle.dumps([]), 2**30 + 1)
    frame = pickle.PROTO + b"\x04" + pickle.FRAME + (2**31).to_bytes(8, "little")
    assert "over the limit of 1 GiB" in refusal(frame)


def test_a_snapshot_may_be_piped_in():
    done = subprocess.run(EXPLAIN, input=pickle.dumps([segment(0, used(20))]), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"20 MiB" in done.stdout


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"weights": [1.0]}, "'segments' is missing"),
        ([1, 2], "'total_size' is missing"),
        ([segment(0, used(2), total_size=-1)], "'total_size' is missing or is not a usable"),
        ([segment(0, used(2, state=3))], "'state'"),
        ([segment(0, used(2), total_size=MIB)], "do not add up"),
        ([segment(0, used(4)), segment(2, used(4))], "overlap"),
        (snapshot([], [{"action": "alloc", "size": 1}]), "'addr'"),
        ({"segments": [], "device_traces": [[{}] * 100_000] * 201}, "limit of 20000000"),
    ],
)
def test_other_data_is_refused_with_its_cause(refusal, data, words):
    assert words in refusal(pickle.dumps(data))


def test_a_damaged_pickle_is_refused(refusal):
    assert "damaged" in refusal(pickle.PROTO + b"\x04\xff")
