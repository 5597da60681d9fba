"""A rank of a job over NCCL, whether or not the others exist."""

import os

import torch
from checks import MIB, emptied, run
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

RANK, WORLD = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
WEIGHTS = 4 * 256 * MIB


def network():
    return nn.Sequential(*(nn.Linear(8192, 8192, bias=False, device="cuda") for _ in range(4)))


def step(model):
    model(torch.empty(2, 8192, device="cuda")).sum().backward()


def ddp_adds_buckets_as_large_as_the_gradients():
    model = network()
    step(model)
    before = emptied()
    wrapped = nn.parallel.DistributedDataParallel(model)
    # The second step makes the buckets anew, and the first ones must go at once.
    for _ in range(2):
        step(wrapped)
    assert WEIGHTS <= emptied() - before < WEIGHTS + MIB


def fsdp_keeps_a_share_of_weights_and_gradients():
    for shape in ((WORLD,), (2, WORLD // 2)):
        mesh = init_device_mesh("cuda", shape, mesh_dim_names=("outer", "inner")[: len(shape)])
        model = network()
        for part in (*model, model):
            fully_shard(part, mesh=mesh)
        step(model)
        held = sum(p.to_local().nbytes + p.grad.to_local().nbytes for p in model.parameters())
        assert held == 2 * WEIGHTS // shape[-1]


def shapes_and_objects_reach_every_rank():
    shape = torch.tensor([7 + RANK]).cuda()
    distributed.broadcast(shape, 0)
    assert shape.item() == 7
    objects = [{"from": RANK}]
    distributed.broadcast_object_list(objects)
    assert objects == [{"from": 0}]


def every_kind_of_group_gathers():
    for group in (None, distributed.new_group(), distributed.new_group(backend="gloo")):
        gathered = [None] * WORLD
        distributed.all_gather_object(gathered, "same", group=group)
        assert gathered == ["same"] * WORLD
        distributed.barrier(group)
    distributed.monitored_barrier(group)


torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
distributed.init_process_group("nccl", device_id=torch.device("cuda", torch.cuda.current_device()))
run(
    ddp_adds_buckets_as_large_as_the_gradients,
    fsdp_keeps_a_share_of_weights_and_gradients,
    shapes_and_objects_reach_every_rank,
    every_kind_of_group_gathers,
)
distributed.destroy_process_group()
