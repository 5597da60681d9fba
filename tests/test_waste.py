"""Memory at the peak that the results do not need, and what only looks like it."""

import pytest

from harness import record

MIB = 2**20
START = """
    import torch
    from torch import nn
    def big():
        return torch.ones(4 << 20)
    def network(width=64, depth=8):
        blocks = (nn.Sequential(nn.Linear(width, width), nn.Tanh()) for _ in range(depth))
        return nn.Sequential(*blocks)
    model = network()
    def train(rows=1024):
        for step in range(3):
            model(torch.randn(rows, 64)).sum().backward()
"""
# Each has the kind, the name, the line and the least MiB.
WASTEFUL = {
    "a checkpoint": (
        """
    def main():
        saved = {"weights": {"first": big()}, "average": [big()], "step": 9}
        print(saved["step"])
        train()
    main()
    """,
        ("unused-variable", "saved", 'saved["step"]', 32),
    ),
    "a global and its view": (
        """
    table = big()
    rows = table.view(4, -1)[1:]
    print(rows.shape)
    train()
    """,
        ("unused-variable", "table, rows", "print(rows", 16),
    ),
    "the last step's output": (
        """
    head = nn.Linear(64, 4096)
    for step in range(4):
        with torch.no_grad():
            scores = head(torch.randn(1024, 64))
        print(scores[0, 0])
    """,
        ("unused-variable", "scores", "print(scores", 16),
    ),
    "logits during the backward pass": (
        """
    head = nn.Linear(64, 4096)
    for step in range(3):
        outputs = {"logits": head(torch.randn(8, 128, 64))}
        loss = outputs["logits"].log_softmax(-1)[..., 0].sum()
        loss.backward()
    """,
        ("unused-variable", "outputs", "log_softmax", 16),
    ),
    "a teacher's graph": (
        """
    teacher = network(depth=24)
    for step in range(3):
        inputs = torch.randn(4096, 64)
        targets = teacher(inputs).detach()
        (model(inputs) - targets).sum().backward()
    """,
        ("unused-graph", None, "teacher(inputs)", 21),
    ),
    "features that were computed once": (
        """
    features = network(depth=24)(torch.randn(4096, 64))
    for step in range(3):
        model(features.detach()).sum().backward()
    """,
        ("unused-graph", None, "features = ", 21),
    ),
    "a backbone that is not frozen": (
        """
    backbone, head = network(512, 12), nn.Linear(512, 2)
    optimizer = torch.optim.SGD(head.parameters(), 0.1)
    for step in range(3):
        head(backbone(torch.randn(4, 512))).sum().backward()
        optimizer.step()
    """,
        ("unread-gradients", "backbone", None, 12),
    ),
    "all pairs": (
        """
    points = torch.randn(512, 16)
    print((points[:, None] - points).pow(2).sum(-1).max())
    """,
        ("reduced-temporary", None, "points[:, None]", 32),
    ),
}
HEALTHY = {
    "variables that are read again": """
    def uses_global():
        return table.sum()
    def main():
        later, in_handler, in_closure, shared, viewed = big(), big(), big(), big(), big()
        keeper, view = [shared], viewed[:1]
        carried = big()
        try:
            for step in range(2):
                print(carried[0])
                train()
        except ValueError:
            print(in_handler)
        print(later[0], (lambda: in_closure[0])(), len(keeper), view, uses_global())
    table = big()
    main()
    """,
    "a variable that the graph saved": """
    for step in range(3):
        inputs = torch.randn(65536, 64)
        model[0](inputs).sum().backward()
        del inputs
    """,
    "variables that are read by name": """
    table = big()
    train()
    print(globals()["table"][0])
    """,
    "results that are detached": """
    results = [model(torch.randn(256, 64)).detach() for _ in range(400)]
    print(len(results))
    """,
    "a graph that is retained": """
    for step in range(3):
        model(torch.randn(16384, 64)).sum().backward(retain_graph=True)
    """,
    "two optimizers and an average": """
    first, second, average = network(512, 6), network(512, 6), network(512, 12)
    optimizers = [torch.optim.SGD(part.parameters(), 0.1) for part in (first, second)]
    for step in range(3):
        with torch.no_grad():
            targets = average(torch.randn(4, 512))
        second(first(targets)).sum().backward()
        for optimizer in optimizers:
            optimizer.step()
    """,
    "master weights": """
    half = network(512, 12)
    masters = [weight.detach().clone().requires_grad_() for weight in half.parameters()]
    optimizer = torch.optim.SGD(masters, 0.1)
    for step in range(3):
        half(torch.randn(4, 512)).sum().backward()
        for master, weight in zip(masters, half.parameters()):
            master.grad = weight.grad.clone()
        optimizer.step()
    """,
}


def cases(programs, *quick):
    return [
        pytest.param(case, id=name, marks=[] if name in quick else pytest.mark.slow)
        for name, case in programs.items()
    ]


def check(run, waste, expected):
    kind, name, marker, _ = expected
    assert (waste["kind"], waste["name"]) == (kind, name)
    assert (waste["at"] and waste["at"]["line"]) == (marker and run.line(marker))


@pytest.mark.parametrize("case", cases(WASTEFUL, "a checkpoint", "a teacher's graph"))
def test_a_run_that_fits_gets_a_note(tmp_path, case):
    source, expected = case
    run = record(tmp_path, START + source)
    (waste,) = [waste for waste in run.report["peak"]["waste"] if waste["noted"]]
    check(run, waste, expected)
    assert expected[-1] * MIB <= waste["bytes"] < 1.1 * expected[-1] * MIB
    assert (run.status, run.findings) == (0, [])
    assert "of the peak is" in run.text


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("all pairs", "20MiB"),
        pytest.param("a checkpoint", "33.5MiB", marks=pytest.mark.slow),
        pytest.param("the last step's output", "30MiB", marks=pytest.mark.slow),
        pytest.param("a backbone that is not frozen", "18MiB", marks=pytest.mark.slow),
    ],
)
def test_an_error_names_it(tmp_path, name, limit):
    source, expected = WASTEFUL[name]
    run = record(tmp_path, START + source, "--limit", limit)
    check(run, run.findings[0]["error"]["waste"][0], expected)
    assert " wasted " in run.text


@pytest.mark.slow
def test_the_temporaries_of_an_optimizer_are_waste_only_at_an_error(tmp_path):
    source = """
    wide = network(512, 8)
    optimizer = torch.optim.Adam(wide.parameters(), foreach=True)
    wide(torch.randn(4, 512)).sum().backward()
    optimizer.step()
    """
    failed = record(tmp_path / "failed", START + source, "--limit", "38MiB")
    (waste,) = failed.findings[0]["error"]["waste"]
    assert waste["kind"] == "optimizer-temporaries" and "fused=True" in failed.text
    assert record(tmp_path / "fits", START + source).report["peak"]["waste"] == []


@pytest.mark.parametrize("source", cases(HEALTHY, "variables that are read again"))
def test_what_is_needed_is_no_waste(tmp_path, source):
    run = record(tmp_path, START + source)
    assert (run.status, run.report["peak"]["waste"]) == (0, [])
    assert "of the peak is" not in run.text
