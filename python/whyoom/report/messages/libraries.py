"""Libraries' own remedies. This table only words the advice: no finding depends on it."""

import re

from whyoom.report.messages.phrases import Phrases

# A pattern for the holder's path, its owner's type and the library's file; and what to do.
_REMEDIES = (
    (
        r"all_(preds|labels|inputs|losses)|EvalLoopContainer",
        "Trainer keeps every batch's logits for `compute_metrics`. Pass "
        "`preprocess_logits_for_metrics` to keep only what the metric needs, or set "
        "`eval_accumulation_steps` to move them off the GPU as it goes.",
    ),
    (
        r"torchmetrics/",
        "This metric keeps every prediction until it is reset. Call `metric.reset()` after each "
        "`compute()`.",
    ),
    (
        r"Gcf\.figs|matplotlib/_pylab_helpers",
        "pyplot keeps every figure until it is closed. Call `plt.close(fig)` once it is saved.",
    ),
    (
        r"accelerate/accelerator\.py",
        "The Accelerator remembers all that it prepared. Call `accelerator.free_memory()` "
        "before you prepare the next model.",
    ),
    (
        r"torch/(autograd/)?profiler",
        "The profiler keeps every event until its block ends. Give it a schedule, such as "
        "`torch.profiler.schedule(wait=1, warmup=1, active=3, repeat=1)`, or profile only a few "
        "iterations.",
    ),
    (
        r"_(forward|backward)(_pre)?_hooks\[",
        "Each call adds a hook and none is removed. Keep the handle and call `handle.remove()`, "
        "or register the hook once.",
    ),
    (
        r"\.(state|param_groups)\[.* \S*/torch/optim/",
        "An optimizer keeps every parameter that it was ever given, with its state. Make a new "
        "optimizer for each new set of parameters.",
    ),
    (
        r"^atexit",
        "atexit keeps each callback, and its object, until the program ends. Call "
        "`atexit.unregister` when you are done with it, or use `weakref.finalize`.",
    ),
    (
        r"\bowner=cycle\b",
        "`itertools.cycle` stores every batch in order to replay it. Loop over the loader again "
        "instead: `itertools.chain.from_iterable(itertools.repeat(loader))`.",
    ),
    (
        r"\bowner=_lru_cache_wrapper\b",
        "This cache has no limit, and tensors are hashed by identity, so they never hit it. Give "
        "it a `maxsize`, or key it on plain values.",
    ),
)


def library_remedy(phrases: Phrases) -> str | None:
    holder, library = next(iter(phrases.holders), None), phrases.finding["library"]
    path, owner = (holder["path"], holder["owner"]) if holder else (None, None)
    facts = f"{path} owner={owner} {library and library['file']}"
    return next((advice for pattern, advice in _REMEDIES if re.search(pattern, facts)), None)
