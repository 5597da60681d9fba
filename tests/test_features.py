"""PyTorch's features neither break a heap snapshot nor are changed by one."""

import pytest

from harness import record, run_alone

LOOP = """
kept = []
for _ in range(40):
    kept.append(step(torch.randn(64, 64)).detach().float().clone())
print(outcome(), kept[-1].sum().item())
"""
START = """
import torch
from torch import nn
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 64))
"""

FEATURES = {
    "compile": """
from torch._dynamo.utils import counters
compiled = torch.compile(net, backend="aot_eager", fullgraph=True)
def step(x):
    y = compiled(x)
    y.sum().backward()
    return y
outcome = lambda: (counters["stats"], counters["frames"], counters["graph_break"])
""",
    "checkpoint-autocast": """
from torch.utils.checkpoint import checkpoint
calls, waiting = [], []
net.register_forward_pre_hook(lambda *_: calls.append(None))
def step(x):
    with torch.autocast("cpu"):
        waiting.append(checkpoint(net, x, use_reentrant=False))
    if len(waiting) > 1:  # so that every heap snapshot meets a graph that is still to be recomputed
        waiting.pop(0).sum().backward()
    return waiting[0]
outcome = lambda: len(calls)
""",
    "fsdp": """
import os, torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
fully_shard(net, mesh=init_device_mesh("cpu", (1,)))
def step(x):
    y = net(x)
    y.sum().backward()
    return y
outcome = lambda: [weight.grad.to_local().sum().item() for weight in net.parameters()]
""",
    "odd-tensors": """
import os
from torch._subclasses import FakeTensorMode
log = os.open(f"calls-{os.getpid()}", os.O_RDWR | os.O_CREAT)

class Logged(torch.Tensor):
    @classmethod
    def __torch_function__(cls, *arguments, **keywords):
        os.write(log, b".")
        return super().__torch_function__(*arguments, **keywords)

class Wrapper(torch.Tensor):
    def __new__(cls, inner):
        policy = {"dispatch_sizes_strides_policy": "sizes"}
        self = torch.Tensor._make_wrapper_subclass(cls, inner.shape, **policy)
        self.inner = inner
        return self
    @classmethod
    def __torch_dispatch__(cls, *arguments, **keywords):
        os.write(log, b".")

with FakeTensorMode():
    fake = nn.Linear(8, 8)
odd = [
    torch.eye(9).to_sparse(), torch.eye(9).to_sparse_csr(), nn.Linear(9, 9, device="meta"),
    torch.ones(9).as_subclass(Logged), Wrapper(torch.ones(9)), torch.ones(9).to_mkldnn(),
    torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]), nn.LazyLinear(3), torch.empty(0),
]
step = net
outcome = lambda: os.fstat(log).st_size
""",
}


@pytest.mark.parametrize("feature", FEATURES)
def test_the_leak_is_named_and_the_program_is_unchanged(tmp_path, feature):
    # One of them imports torch._dynamo with the probe already on, as a real program does.
    run = record(tmp_path, START + FEATURES[feature] + LOOP, fresh=feature == "compile")
    alone = run_alone(tmp_path)
    assert (alone.returncode, run.out) == (0, alone.stdout), alone.stderr
    assert run.err.count("Warning") == alone.stderr.count("Warning")
    assert run.report["processes"][0]["census_failure"] is None
    assert [(found["holder"], found["blame"]["line"]) for found in run.findings] == [
        ("kept[*]", run.line("kept.append"))
    ]


def test_kept_sparse_tensors_are_weighed(tmp_path):
    source = """
        import torch
        kept = []
        for _ in range(60):
            kept.append(torch.ones(1000).to_sparse())
    """
    (finding,) = record(tmp_path, source).findings
    assert (finding["holder"], finding["tensor_bytes_per_iteration"]) == ("kept[*]", 1000 * (4 + 8))
