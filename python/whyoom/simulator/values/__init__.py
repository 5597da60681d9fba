"""Computes the small tensors of a simulated GPU on the CPU, and notes each line whose shapes or
branches depend on a value that is not known.

This package runs inside the user's process and imports nothing else of whyoom. It can be loaded by
its path under any name, provided that the name is in `sys.modules`.
"""

import sys


def install(folder: str) -> None:
    """Call once `torch.cuda` has defined `_lazy_call`. Nothing more is loaded until the program
    first uses CUDA. The notes go under `folder`, the simulation's."""
    sys.modules["torch.cuda"]._lazy_call(lambda: _start(folder))


def _start(folder: str) -> None:
    from . import notes

    notes.keep_in(folder)
    try:
        from . import registration, scalars

        registration.wrap_kernels()
        scalars.wrap_item()
    except Exception as error:
        notes.note_failure(error)
