"""`whyoom.watch()`, `whyoom.holders()`, the pytest marker and the statuses for CI."""

import json
import sys

import pytest

from harness import call, record, run_alone, whyoom, write_script

# One worker runs them all, since they share a slow fixture.
pytestmark = pytest.mark.xdist_group(__name__)

WATCHES = """
    import collections, gc, json, torch, whyoom
    model = torch.nn.Linear(256, 256)
    model(torch.ones(256)).sum().backward()
    ring = collections.deque((torch.ones(4096) for _ in range(200)), maxlen=200)
    seen = {}

    def leak(kept):
        for _ in range(60):
            kept.append(model(torch.ones(16, 256)))  # leaks

    def healthy():
        for _ in range(60):
            ring.append(model(torch.ones(16, 256)).detach())

    def note(name, report):
        seen[name] = {"grows": report.grows, "judged": report.judged, "text": str(report),
                      "findings": [vars(one) for one in report.findings],
                      "patches": [one["likely_patch"] for one in report.data["findings"]],
                      "notes": [one.summary for one in report.notes], "peak": report.data["peak"]}

    for name, work in [("healthy", healthy), ("leak", lambda: leak([])), ("after", healthy)]:
        with whyoom.watch() as watch:
            work()
        note(name, watch.report)
    with whyoom.watch(allow=["kept"]) as watch:
        leak([])
    note("allowed", watch.report)
    with whyoom.watch() as outer:
        leak([])
        with whyoom.watch() as inner:
            healthy()
    note("outer", outer.report), note("inner", inner.report)
    with whyoom.watch():
        exec(compile("for _ in range(4): torch.ones(1)\\n" * 300, "many.py", "exec"))
    with whyoom.watch() as watch:
        k = []
        for _ in range(60):
            k.append(model(torch.ones(16, 256)))
    note("late", watch.report)
    gc.disable()
    garbage = [[torch.ones(1 << 16) for _ in range(200)]]
    garbage[0].append(garbage)
    del garbage
    with whyoom.watch(allow=["kept"]) as watch:
        leak([])
    note("old garbage", watch.report)
    try:
        whyoom.watch().report
    except whyoom.WhyoomError as error:
        seen["early"] = str(error)
    print(json.dumps(seen))
"""

HOLDERS = """
    import json, weakref, torch, whyoom
    from torch.multiprocessing.reductions import StorageWeakRef

    class Trainer:
        pass

    def main():
        tensor = torch.ones(1000)
        trainer = Trainer()
        trainer.cache, trainer.history = {"x": tensor}, [tensor[:2]]
        loss = (torch.ones(1000, requires_grad=True) * tensor).sum()
        unrelated = torch.ones(1000)
        many = whyoom.holders(tensor)
        ring = [torch.ones(9)]
        ring.append([ring])
        reference = weakref.ref(ring[0])
        del ring
        in_cycle = whyoom.holders(reference())
        storage = StorageWeakRef(tensor.untyped_storage())
        del tensor, trainer, loss
        print(json.dumps([[str(one) for one in found] for found in (many, in_cycle)]))
        print(storage.expired())

    import gc; gc.disable()
    main()
    try:
        whyoom.holders([])
    except TypeError as error:
        print(error)
"""

MARKED = """
    import pytest, torch
    model = torch.nn.Linear(64, 64)

    def train(keep):
        kept = []
        for _ in range(40):
            kept.append(keep(model(torch.ones(64, 64))))

    @pytest.mark.no_memory_growth
    def test_leaks(): train(lambda out: out)

    @pytest.mark.no_memory_growth
    def test_healthy(): train(lambda out: None)

    @pytest.mark.no_memory_growth(allow=["kept"])
    def test_meant(): train(lambda out: out)

    @pytest.mark.no_memory_growth
    def test_no_loop(): model(torch.ones(64))

    @pytest.mark.no_memory_growth
    def test_own_failure(): assert "mine" == "its own"

    def test_unmarked(): train(lambda out: out)
"""

GROWS = """
    import sys, torch
    model, kept = torch.nn.Linear(64, 64), []
    for _ in range(60):
        kept.append(model(torch.ones(64, 64)))
"""


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    write_script(folder, WATCHES)
    (folder / "tmp").mkdir()
    done = call([sys.executable, "train.py"], folder, {"TMPDIR": str(folder / "tmp")})
    assert (done.returncode, done.stderr) == (0, "")
    assert not list((folder / "tmp").iterdir())
    return json.loads(done.stdout)


def test_a_watch_blames_the_line(watched):
    (finding,) = watched["leak"]["findings"]
    assert "no_grad" in watched["leak"]["patches"][0]["lines"][0]["source"]
    assert (finding["line"], finding["holder"]) == (9, "kept[*].grad_fn")
    assert watched["leak"]["grows"] and "train.py:9 in leak" in watched["leak"]["text"]


@pytest.mark.parametrize("name", ["healthy", "after", "inner"])
def test_replacing_older_tensors_is_not_growth(watched, name):
    assert watched[name]["judged"] and not watched[name]["findings"]


def test_tensors_from_before_the_watch_are_in_its_peak(watched):
    parts = watched["healthy"]["peak"]["parts"]
    assert parts["parameters"] == parts["gradients"] == 257 * 256 * 4
    assert watched["healthy"]["peak"]["bytes"] > 200 * 4096 * 4


def test_watches_nest_and_do_not_wear_out(watched):
    assert watched["outer"]["grows"] and watched["late"]["grows"]
    assert "until the `with` block" in watched["early"]


def test_garbage_from_before_the_watch_is_not_its_growth(watched):
    assert watched["old garbage"]["findings"] == []


def test_a_watch_allows_growth_by_name(watched):
    assert not watched["allowed"]["grows"]
    assert "at train.py:9, which is allowed" in watched["allowed"]["notes"][0]


@pytest.mark.parametrize("under_run", [False, True], ids=["alone", "under run"])
def test_holders_names_every_reference_and_keeps_none(tmp_path, under_run):
    write_script(tmp_path, HOLDERS)
    done = whyoom(tmp_path, "run", "train.py") if under_run else run_alone(tmp_path)
    found, freed, refusal = done.stdout.splitlines()
    many, (in_cycle,) = json.loads(found)
    assert sorted(many) == [
        "loss.grad_fn -> a saved tensor in main()",
        "tensor in main()",
        'trainer.cache["x"] in main()',
        "trainer.history[*] in main()",
    ]
    assert in_cycle.startswith("a reference cycle: list")
    assert (freed, refusal) == ("True", "whyoom.holders() takes a tensor, not list")


def test_a_watch_leaves_the_recording_of_a_run_going(tmp_path):
    source = "\n    import whyoom\n    with whyoom.watch():\n        pass" + GROWS
    run = record(tmp_path, source, fresh=True)
    assert run.findings[0]["blame"]["line"] == run.line("kept.append")


def test_the_marker(tmp_path):
    write_script(tmp_path, MARKED, "test_marked.py")
    done = call([sys.executable, "-m", "pytest", "-v", "--strict-markers"], tmp_path)
    for name in ("healthy", "meant", "unmarked"):
        assert f"test_{name} PASSED" in done.stdout
    for name in ("leaks", "no_loop", "own_failure"):
        assert f"test_{name} FAILED" in done.stdout
    assert "test_marked.py:7 in train" in done.stdout
    assert "needs a loop" in done.stdout and "'mine' == 'its own'" in done.stdout


def test_the_plugin_loads_nothing_where_it_is_unused(tmp_path):
    source = """
        import sys
        def test_modules():
            ours = sorted(name for name in sys.modules if name.startswith("whyoom"))
            assert ours == ["whyoom", "whyoom.pytest_plugin"]
            assert not {"torch", "rich", "jinja2"} & set(sys.modules)
    """
    write_script(tmp_path, source, "test_plain.py")
    done = call([sys.executable, "-m", "pytest", "-q"], tmp_path)
    assert "1 passed" in done.stdout, done.stdout


def test_growth_has_its_own_status_and_can_be_allowed_afterwards(tmp_path):
    assert record(tmp_path, GROWS, "--fail-on-growth", fresh=True).status == 86
    for what, meant in [
        ("kept", 1),
        ("train.py:4", 1),
        ("kep", 0),
        ("train.py:3", 0),
        ("n.py:4", 0),
    ]:
        done = whyoom(tmp_path, "report", "--allow-growth", what, "run")
        assert done.stdout.count("which is allowed") == meant, what


@pytest.mark.parametrize(
    ("source", "flags", "status", "allowed_by"),
    [
        (GROWS.rstrip() + "  # whyoom: allow-growth", [], 0, ["comment"]),
        (GROWS, ["--allow-growth", "kept"], 0, ["option"]),
        (GROWS + "    sys.exit(3)", [], 3, []),
        ("print()", [], 87, []),
    ],
    ids=["comment", "flag", "own failure", "too short"],
)
def test_the_other_statuses(tmp_path, source, flags, status, allowed_by):
    run = record(tmp_path, source, "--fail-on-growth", *flags)
    assert run.status == status
    assert [note["allowed_by"] for note in run.report["notes"] if note["allowed_by"]] == allowed_by


def test_a_watch_may_start_while_another_thread_drops_gradients(tmp_path):
    """The thread gives up the GIL with each gradient half destroyed."""
    source = """
        import threading, torch, whyoom
        model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(64)))
        done = threading.Event()
        def train():
            while not done.is_set():
                model(torch.ones(8)).sum().backward()
                model.zero_grad()
        threading.Thread(target=train).start()
        for _ in range(60):
            with whyoom.watch():
                pass
        done.set()
    """
    write_script(tmp_path, source)
    done = run_alone(tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_watch_may_start_while_a_dropped_gradient_waits_in_its_finalizer(tmp_path):
    source = """
        import threading, torch, whyoom
        inside, leave = threading.Event(), threading.Event()
        class Note:
            def __del__(self):
                inside.set()
                leave.wait()
        weight = torch.nn.Parameter(torch.ones(1000))
        weight.sum().backward()
        weight.grad.note = Note()
        def drop():
            weight.grad = None
        thread = threading.Thread(target=drop)
        thread.start()
        inside.wait()
        with whyoom.watch():
            whyoom.holders(weight)
        leave.set()
        thread.join()
        print(weight.grad, sum(torch.ones(1000).sum().item() for _ in range(100)))
    """
    write_script(tmp_path, source)
    done = run_alone(tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "None 100000.0\n", "")
