"""torch.compile, which builds real kernels with Triton."""

import torch
from checks import MIB, beyond_result, run


def fusing_saves_the_intermediates():
    def chain(x):
        return (x.sin() + x.cos()).relu()

    x = torch.empty(4 * MIB, device="cuda")
    assert beyond_result(lambda: chain(x)) >= x.nbytes
    fused = torch.compile(chain)
    fused(x)
    assert beyond_result(lambda: fused(x)) == 0


def a_model_trains_in_cuda_graphs():
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.LayerNorm(64)).cuda()
    graphed = torch.compile(model, mode="reduce-overhead")
    for _ in range(3):
        model.zero_grad()
        graphed(torch.empty(8, 64, device="cuda")).sum().backward()
    assert any(each["segment_pool_id"] != (0, 0) for each in torch.cuda.memory_snapshot())


run(fusing_saves_the_intermediates, a_model_trains_in_cuda_graphs)
