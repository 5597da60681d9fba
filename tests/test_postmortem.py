"""What was there when a step did not fit, which step it was, and what would help."""

import pytest

from devices import SM_86, each_gpu
from harness import record, whyoom, write_script

MIB = 2**20
LOGITS = 8 * 32 * 4000 * 4
LANGUAGE_MODEL = """
    import sys, torch
    from torch import nn
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(4000, 32), nn.Linear(32, 4000)
        def forward(self, tokens):
            return self.head(self.embed(tokens))
    device, batch = sys.argv[1], int(sys.argv[2])
    model = Model().to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(3):
        tokens = torch.randint(4000, (batch, 32), device=device)
        logits = model(tokens)
        loss = nn.functional.cross_entropy(logits.view(-1, 4000), tokens.view(-1))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
"""
NETWORK = """
    import torch
    from torch import nn
    model = nn.Sequential(*(nn.Sequential(nn.Linear(64, 64), nn.Tanh()) for _ in range(8)))
    small, large = torch.randn(8, 64), torch.randn(4096, 64)
"""


def error_of(run):
    (finding,) = run.findings
    return finding["error"]


def remedies(run):
    return {remedy["kind"]: remedy["saves"] for remedy in run.report["peak"]["remedies"]}


def language_model(folder, *flags, device="cpu", batch=8, **options):
    program = ("train.py", device, str(batch))
    return record(folder, LANGUAGE_MODEL, *flags, program=program, **options)


def test_a_step_that_fails_in_its_backward_pass(tmp_path):
    run = language_model(tmp_path, "--limit", "17.5MiB")
    error = error_of(run)
    step, (logits, softmax, gradient, *_) = error["step"], error["tensors"]
    assert (error["iteration"], step["phase"], error["requested"]) == (2, "backward", LOGITS)
    assert step["request"] == {"sizes": [256, 4000], "dtype": "float32"}
    assert step["new_optimizer_state"] == 2 * run.report["peak"]["parts"]["parameters"]
    assert (logits["variable"], logits["module"]) == ("logits", "Model.head")
    assert logits["shape"] == {"sizes": [8, 32, 4000], "dtype": "float32"}
    assert softmax["made_at"]["line"] == run.line("cross_entropy")
    assert (gradient["in_backward"], gradient["bytes"]) == (True, LOGITS)
    assert error["shortfall"] == error["allocated"] + LOGITS - 17.5 * MIB < LOGITS / 2
    assert [(waste["name"], waste["bytes"]) for waste in error["waste"]] == [("logits", LOGITS)]
    assert "torch.no_grad" not in run.text and not run.findings[0]["likely_patch"]
    assert "Add `del logits`" in run.text and "`whyoom fix --limit 17920KiB" in run.text
    # Logits, their softmax, and a gradient for each.
    assert remedies(run)["smaller-batch"] == pytest.approx(4 * LOGITS / 2, rel=0.02)


@pytest.mark.slow
def test_the_need_and_the_saving_are_those_of_runs_without_a_limit(tmp_path):
    failed = language_model(tmp_path / "failed", "--limit", "17.5MiB")
    whole = language_model(tmp_path / "whole").report["peak"]["bytes"]
    half = language_model(tmp_path / "half", batch=4).report["peak"]["bytes"]
    assert error_of(failed)["shortfall"] == pytest.approx(whole - 17.5 * MIB, abs=1024)
    assert remedies(failed)["smaller-batch"] == pytest.approx(whole - half, rel=0.02)


@each_gpu(SM_86)
def test_a_gpus_error_has_shapes_too(tmp_path, gpu):
    run = language_model(tmp_path, "--limit", "1000MiB", device="cuda", batch=512, gpu=gpu)
    error = error_of(run)
    assert (error["cause"], error["step"]["phase"]) == ("step-too-large", "backward")
    assert error["step"]["request"] == {"sizes": [512 * 32, 4000], "dtype": "float32"}
    assert error["step"]["input"]["sizes"] == [512, 32]
    assert error["tensors"][0]["module"] == "Model.head"
    assert [waste["name"] for waste in error["waste"]] == ["logits"]


@pytest.mark.slow
@pytest.mark.simulated
def test_a_simulated_run_points_to_a_fix_on_the_same_gpu(tmp_path):
    write_script(tmp_path, LANGUAGE_MODEL)
    done = whyoom(tmp_path, "run", "--simulate", "H100", "train.py", "cuda", "50000", fresh=True)
    assert "`whyoom fix --gpu 'H100" in " ".join(done.stderr.split())


def test_one_input_that_is_larger_than_the_others(tmp_path):
    source = """
    for index, length in enumerate([20, 24, 22, 21, 23, 20, 2000, 20]):
        model(torch.randn(4, length, 64)).sum().backward()
    """
    run = record(tmp_path, NETWORK + source, "--limit", "12MiB")
    error = error_of(run)
    assert error["iteration"] == 7
    assert "was given [4, 2000, 64], where earlier calls had at most [4, 24, 64]" in run.text
    assert error["tensors"][0]["module"] == "Sequential.*.*"
    assert "smaller-input" in remedies(run) and "halve" not in run.text


TRAINS = {
    "on the same line": "model(large).sum().backward()",
    "after a loop": """
    total = 0
    for part in large.chunk(2):
        total = total + model(part).sum()
    total.backward()
    """,
    "in a function that is called later": """
    def learn(loss):
        torch.autograd.grad(loss, list(model.parameters()))
    def update(loss):
        learn(loss)
    model.eval()
    update(model(large).sum())
    """,
    "in the caller": """
    def forward():
        return model(large).sum()
    model(small).sum().backward()
    forward().backward()
    """,
    "in the next iteration": """
    loss = None
    for step in range(3):
        if loss is not None:
            loss.backward()
        loss = model(large).sum()
    """,
    "out of sight of an optimizer's owner": """
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    getattr(model(large).sum(), "back" + "ward")()
    """,
}
EVALUATES = {
    "after training": """
    def evaluate():
        return model(large).sum().item()
    for epoch in range(3):
        model(small).sum().backward()
        evaluate()
    """,
    "with no training": "print(model(large).sum())",
}


def cases(programs, *quick):
    return [
        pytest.param(source, id=name, marks=[] if name in quick else pytest.mark.slow)
        for name, source in programs.items()
    ]


@pytest.mark.parametrize("source", cases(TRAINS, "in a function that is called later"))
def test_no_grad_is_not_advised_with_a_backward_to_come(tmp_path, source):
    run = record(tmp_path, f"{NETWORK}\n    {source.strip()}", "--limit", "8MiB")
    assert error_of(run)["step"]["trains"]
    assert "torch.no_grad" not in run.text and "smaller-batch" in remedies(run)


@pytest.mark.parametrize("source", cases(EVALUATES, "after training"))
def test_no_grad_is_advised_for_a_graph_that_nothing_will_use(tmp_path, source):
    run = record(tmp_path, f"{NETWORK}\n    {source.strip()}", "--limit", "8MiB")
    (waste,) = error_of(run)["waste"]
    assert (waste["kind"], waste["at"]["line"]) == ("unused-graph", run.line("model(large)"))
    assert next(iter(remedies(run))) == "no-grad"


@pytest.mark.slow
def test_a_first_sequence_that_is_too_long_is_not_taken_for_evaluation(tmp_path):
    source = """
    state, total = torch.zeros(64, 64), 0
    for moment in range(2000):
        state = model(state)
        total = total + state.sum()
    total.backward()
    """
    run = record(tmp_path, NETWORK + source, "--limit", "20MiB")
    assert [finding["kind"] for finding in run.findings] == ["out-of-memory", "graph-unrolled"]
    assert "torch.no_grad" not in run.text


@pytest.mark.slow
def test_the_model_under_a_trainer(tmp_path):
    source = """
        import torch
        from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments
        sizes = dict(hidden_size=64, intermediate_size=256, num_attention_heads=4)
        model = LlamaForCausalLM(LlamaConfig(vocab_size=256, num_hidden_layers=4, **sizes))
        rows = [{"input_ids": row, "labels": row} for row in torch.randint(256, (16, 256))]
        arguments = TrainingArguments("out", save_strategy="no", report_to=[], use_cpu=True)
        Trainer(model=model, args=arguments, train_dataset=rows).train()
    """
    run = record(tmp_path, source, "--limit", "40MiB")
    error = error_of(run)
    largest = error["tensors"][0]
    assert largest["module"].startswith("LlamaForCausalLM.model.layers.*.mlp")
    assert largest["bytes"] == largest["count"] * 8 * 256 * 256 * 4
    assert largest["shape"]["dtype"] == "float32"
    assert error["step"]["input"]["sizes"] == [8, 256]
    assert error["step"]["trains"] and "torch.no_grad" not in run.text


def test_weights_inside_a_mapped_file_are_counted_once_and_are_the_models(tmp_path):
    source = """
        import torch
        torch.save(torch.nn.Linear(1024, 1024).state_dict(), "weights.pt")
        model = torch.nn.Linear(1024, 1024, device="meta")
        model.load_state_dict(torch.load("weights.pt", mmap=True), assign=True)
        model(torch.ones(1000, 1024))
    """
    holders = error_of(record(tmp_path, source, "--limit", "10MiB"))["holders"]
    assert holders[0]["path"].startswith("model")
    assert holders[0]["tensor_bytes"] == pytest.approx(4 * MIB, rel=0.01)
    assert [holder for holder in holders if holder["root"] == "native"] == []
