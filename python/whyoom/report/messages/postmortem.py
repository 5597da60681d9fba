"""The words for the largest tensors, for waste, and for the step that ran out of memory."""

import shlex
from pathlib import PurePath

from whyoom.report.messages.phrases import cite, cite_loop, count
from whyoom.report.model import (
    FailedStep,
    FindingData,
    OutOfMemory,
    ReportData,
    Shape,
    TensorGroup,
    Waste,
)
from whyoom.sizes import format_size

MOST_LISTED_WASTE = 3
_MOST_ARGUMENTS = 5
STATE_PARTS = {"parameters": "parameters", "gradients": "gradients", "optimizer": "optimizer state"}
_PHASES = {
    "forward": "the forward pass",
    "backward": "the backward pass",
    "optimizer": "the optimizer's step",
}


def shape_text(shape: Shape) -> str:
    """`[8, 2048, 4096] bfloat16`."""
    return f"{shape['sizes']} {shape['dtype'] or ''}".rstrip()


def _origin(group: TensorGroup, report: ReportData) -> str:
    if group["part"] in STATE_PARTS:
        return f"of {STATE_PARTS[group['part']]}"
    if group["in_backward"]:
        return "from the backward pass"
    module = f"from `{group['module']}`" if group["module"] else "made"
    through, made = group["through"], group["made_at"]
    function = through["function"] if through else "forward"
    is_telling = function.isidentifier() and function != "forward" and function[0] != "_"
    inside = f" in {function}()" if is_telling else ""
    if not made:
        return module if group["module"] else "made before whyoom started"
    return f"{module}{inside} at {cite(made, report)}"


def describe_tensors(group: TensorGroup, report: ReportData) -> str:
    """`` `logits` [8, 2048, 151936] float32 from `LM.head` at train.py:41``."""
    several = f"{group['count']:,} x " if group["count"] > 1 else ""
    what = (
        several + shape_text(group["shape"]) if group["shape"] else count(group["count"], "tensor")
    )
    name = f"`{group['variable']}` " if group["variable"] else ""
    return f"{name}{what} {_origin(group, report)}"


def describe_request(error: OutOfMemory) -> str:
    step = error["step"]
    shape = f" for {shape_text(step['request'])}" if step and step["request"] else ""
    phase = f", in {_PHASES[step['phase']]}" if step and step["phase"] in _PHASES else ""
    module = (
        f" of `{step['module']}`" if step and step["phase"] == "forward" and step["module"] else ""
    )
    return f"{format_size(error['requested'])}{shape}{phase}{module}"


def _when(finding: FindingData, step: FailedStep, report: ReportData) -> str | None:
    iteration, loop = finding["error"]["iteration"], finding["loop"]
    if iteration and loop and finding["error"]["cause"] != "growth":
        fitted = f", after {iteration - 1:,} that fit" if finding["error"]["count"] == 1 else ""
        return f"iteration {iteration:,} of {cite_loop(loop, report)}{fitted}"
    if iteration:
        return f"iteration {iteration:,}"
    earlier = step["backward_passes"] - (step["phase"] in ("backward", "optimizer"))
    if earlier > 0:
        return f"after {earlier:,} backward {'pass' if earlier == 1 else 'passes'}"
    has_begun = step["phase"] != "other" or step["input"]
    return "the first step" if step["trains"] and has_begun else None


def describe_step(finding: FindingData, report: ReportData) -> str | None:
    """When it failed, and what was different then."""
    step = finding["error"]["step"]
    if not step:
        return None
    facts = [_when(finding, step, report)]
    if step["input"]:
        model = f"`{step['model']}`" if step["model"] else "the model"
        earlier = step["earlier_input"]
        others = f", where earlier calls had at most {earlier['sizes']}" if earlier else ""
        facts.append(f"{model} was given {step['input']['sizes']}{others}")
    if state := step["new_optimizer_state"]:
        facts.append(f"it is the first to start with {format_size(state)} of optimizer state")
    return "; ".join(filter(None, facts)) or None


def explain_waste(waste: Waste, report: ReportData) -> tuple[str, str]:
    """What it is, and what to do about it."""
    place = cite(waste["at"], report) if waste["at"] else "an unknown line"
    name = waste["name"]
    match waste["kind"]:
        case "unused-variable":
            verb = "are" if ", " in (name or "") else "is"
            return (
                f"`{name}`, which {verb} kept but not used after {place}",
                f"Add `del {name}` after its last use.",
            )
        case "unused-graph":
            return (
                f"the graph of {place}, which no backward() uses",
                f"Run {place} under `torch.no_grad()`.",
            )
        case "unread-gradients":
            coming = ", still to come," if waste["to_come"] == waste["bytes"] else ""
            return (
                f"gradients{coming} for parameters that are in no optimizer, as in `{name}`",
                "Freeze the parameters that are not meant to train with `requires_grad_(False)`, "
                "which may spare their activations too.",
            )
        case "reduced-temporary":
            return (
                f"temporaries that {place} makes only to reduce them",
                f"Compute {place} in slices.",
            )
        case "optimizer-temporaries":
            return (
                "temporaries of the optimizer's step",
                "Give the optimizer `fused=True` or `foreach=False`.",
            )


def _size_argument(size: int) -> str:
    units = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("B", 1))
    return next(f"{size // unit}{name}" for name, unit in units if size % unit == 0)


def fix_command(report: ReportData) -> str:
    """The command that looks for a change under the same bounds as this run's."""
    words = ["whyoom", "fix"]
    if simulated := report.get("simulated"):
        words += ["--gpu", simulated["gpu"]]
    if limit := report["peak"]["limit"]:
        words += ["--limit", _size_argument(limit)]
    program, *arguments = report.get("command") or [""]
    is_script = (
        PurePath(program).name.startswith("python") and 0 < len(arguments) <= _MOST_ARGUMENTS
    )
    if is_script and arguments[0].endswith(".py"):
        return shlex.join(words + arguments)
    return shlex.join(words) + " ..."
