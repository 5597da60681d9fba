"""Programs that strain the probe's stacks, tables and heap snapshot."""

import pytest

from faults import assert_leak_is_named, record_unharmed


@pytest.mark.parametrize(
    "body",
    ["down(1000, lambda: train(STEPS))", "for _ in range(STEPS): down(1000, step)"],
    ids=["loop-at-the-bottom", "loop-at-the-top"],
)
def test_a_stack_1000_frames_deep(tmp_path, body):
    descent = """
sys.setrecursionlimit(2000)
def down(depth, work):
    return down(depth - 1, work) if depth else work()
"""
    assert_leak_is_named(record_unharmed(tmp_path, descent + body))


def test_objects_that_raise_when_touched_are_never_touched(tmp_path):
    body = """
    armed, log = False, os.open("calls", os.O_WRONLY | os.O_CREAT)
    def refuse(name, usual):
        def method(*arguments):
            if not armed:
                return usual(*arguments)
            os.write(log, name.encode() + b"\\n")
            raise RuntimeError(name)
        return method

    def touchy(base):
        names = "getattribute getattr len repr str iter bool eq hash sizeof getitem".split()
        usual = lambda name: getattr(base, name, lambda *_: object().missing)
        return {f"__{n}__": refuse(n, usual(f"__{n}__")) for n in names if n != "bool"}

    Meta = type("Meta", (type,), touchy(type))
    bases = (object, list, dict, set, tuple, str, int, torch.nn.Linear, torch.optim.Optimizer)
    classes = [Meta("Touchy", (base,), touchy(base)) for base in bases]
    objects = [base.__new__(kind) for base, kind in zip(bases, classes)]
    model.extras = {objects[0]: torch.ones(9999), objects[5]: torch.ones(9999), "all": objects}
    vars(objects[0]).update(state=torch.ones(9999))
    objects.append(torch.ones(9999).as_subclass(type("T", (torch.Tensor,), touchy(torch.Tensor))))
    armed = True
    train(STEPS)
    try:
        torch.empty(1 << 50)  # the heap snapshot at an error names everything that is large
    except RuntimeError:
        armed = False
    """
    run = record_unharmed(tmp_path, body)
    assert (tmp_path / "calls").read_text() == ""
    assert run.report["processes"][0]["census_failure"] is None
    assert "kept[*].grad_fn" in [finding["holder"] for finding in run.findings]


@pytest.mark.parametrize("file", ["<string>", pytest.param("generated.py", marks=pytest.mark.slow)])
def test_a_million_code_objects_neither_crowd_out_nor_pass_for_the_real_ones(tmp_path, file):
    body = f"""
    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

    def churn(first, last):
        template = compile("number % 8 or torch.empty(1)", {file!r}, "eval")
        for number in range(first, last):
            eval(template.replace(co_firstlineno=number), globals(), {{"number": number}})

    churn(1, 200_000)
    before = resident()
    churn(200_000, 1_000_001)
    assert resident() - before < 2**20
    train(STEPS)
    """
    assert_leak_is_named(record_unharmed(tmp_path, body))


@pytest.mark.parametrize("spare_mib", [1, 12])
def test_a_heap_snapshot_with_almost_no_memory_left(tmp_path, spare_mib):
    """The program's own steps fit in the space that it freed beforehand."""
    body = f"""
    import resource
    step()
    room = [bytes(600) for _ in range(30_000)], [[] for _ in range(60_000)]
    pins = room[0][::100], room[1][::1000]
    del room
    size = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGESIZE")
    resource.setrlimit(resource.RLIMIT_AS, (size + {spare_mib} * 2**20, -1))
    train(STEPS - 1)
    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
    """
    run = record_unharmed(tmp_path, body)
    (process,) = run.report["processes"]
    assert "memory" in process["census_failure"]
    assert process["finished"] and not process["stopped_because"]
    assert process["census_failure"] in run.text


def test_no_heap_snapshot_starts_while_a_gradient_is_being_destroyed(tmp_path):
    """Dropping it gives up the GIL, and is the first thing to do so after growth is noticed."""
    body = """
    import threading
    def work():
        weight, texts = torch.nn.Parameter(torch.ones(999)), []
        for _ in range(40):
            texts.append(bytes(100_000))
            weight.grad = None
            weight.square().sum().backward()
            assert weight.grad.sum() == 2 * 999
    worker = threading.Thread(target=work)
    worker.start()
    worker.join()
    train(STEPS)
    """
    run = record_unharmed(tmp_path, body, env={"MALLOC_PERTURB_": "165"})
    assert "Traceback" not in run.err
    assert "texts" in " ".join(
        found["holder"] or "" for found in run.findings + run.report["notes"]
    )
