"""Lets rank 0 of a distributed job run with no other rank. It runs inside the user's process.

The simulator's NCCL never waits for anyone. This removes the waits that lie outside it: for the
others to join the store, and for gloo's sockets.
"""

import functools
import os
import sys
import warnings
from types import SimpleNamespace
from typing import Any


def install(folder: str) -> None:
    """Call once `torch.distributed` has been imported."""
    distributed: Any = sys.modules["torch.distributed"]
    if not distributed.is_available():
        return
    c10d = vars(sys.modules["torch.distributed.distributed_c10d"])
    rendezvous = vars(sys.modules["torch.distributed.rendezvous"])
    rendezvous["_create_c10d_store"] = lambda *_, **__: distributed.HashStore()
    c10d["_store_based_barrier"] = _do_nothing
    c10d["monitored_barrier"] = distributed.monitored_barrier = _do_nothing
    c10d["ProcessGroupGloo"] = _silent_gloo(c10d["ProcessGroupGloo"])
    c10d["_new_process_group_helper"] = _alone(c10d["_new_process_group_helper"], distributed)
    # In larger groups, several ranks would each have to put an id in the store.
    os.environ["TORCH_NCCL_RANKS_PER_ROOT"] = str(2**30)


def _do_nothing(*_: object, **__: object) -> None:
    pass


def _alone(make_group: Any, distributed: Any) -> Any:
    @functools.wraps(make_group)
    def make(size: int, rank: int | None, *arguments: object, **options: object) -> Any:
        if rank and not distributed.is_initialized():
            # The program has started ranks of its own. The first stands for them all.
            sys.stdout.flush()
            os._exit(0)
        # A group that is bound to a GPU makes subgroups by a split, in which every rank has a say.
        if options.pop("device_id", None) is not None:
            warnings.filterwarnings("ignore", r"barrier\(\): using the device under current")
        return make_group(size, rank, *arguments, **options)

    return make


def _silent_gloo(gloo: type) -> type:
    """A stand-in for the class, which makes PyTorch's own groups that do not communicate."""
    fake = sys.modules["torch._C._distributed_c10d"].FakeProcessGroup
    fake._set_sequence_number_for_group = _do_nothing
    if not hasattr(fake, "options"):
        fake.options = SimpleNamespace()

    class StandIn(type):
        def __call__(cls, _store: object, rank: int, size: int, *_: object, **__: object) -> Any:
            return getattr(fake, "_create_internal", fake)(rank, size)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, (gloo, fake))

        def __getattr__(cls, name: str) -> Any:
            return getattr(gloo, name)

    return StandIn(gloo.__name__, (), {})
