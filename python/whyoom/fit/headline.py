"""The first sentence of `whyoom fit`'s answer."""

from whyoom.fit.answer import Fit, Search, is_lower_bound
from whyoom.fit.rounding import rough_step, span
from whyoom.sizes import format_size

_VERDICTS = {
    (True, True): "fits",
    (True, False): "probably fits",
    (False, False): "probably does not fit",
    (False, True): "does not fit",
}


def _count(fit: Fit) -> int:
    return fit["simulated"]["count"] if fit["simulated"] else 1


def _place(fit: Fit) -> str:
    capacity, count = format_size(fit["capacity"]), _count(fit)
    if not fit["card"]:
        return f"in {capacity}" if count == 1 else f"on {count} GPUs of {capacity}"
    if count == 1:
        return f"on the {fit['card']} ({capacity} usable)"
    return f"on {count} x {fit['card']} ({capacity} usable on each)"


def _need(fit: Fit) -> str:
    if not fit["simulated"]:
        return span(fit)
    return ("" if fit["simulated"]["exact"] else "about ") + format_size(fit["likely"])


def _needs(fit: Fit) -> str:
    if fit["trial"]["end"] == "out-of-memory":
        return f"it ran out of memory, and needs at least {format_size(fit['likely'])}"
    if is_lower_bound(fit):
        return f"it had needed {_need(fit)} when it failed"
    text = f"it needs {_need(fit)}" + " on each" * (_count(fit) > 1)
    if not fit["simulated"]:
        return text
    if limit := not fit["fits"] and fit["trial"]["own_limit"]:
        return f"it ran out of memory at its own limit of {format_size(limit)}"
    room = format_size(abs(fit["room"]))
    return f"{text}, with {room} to spare" if fit["room"] >= 0 else f"{text}, {room} too much"


def _of_one_gpu(fit: Fit) -> str:
    step = fit["growth"]["fills_at_step"] if fit["growth"] else None
    if step and step > 1 and not fit["fits"] and not is_lower_bound(fit):
        return (
            f"it fits {_place(fit)} only at first: memory grows, and runs out at about step "
            f"{rough_step(step)}"
        )
    return f"it {_VERDICTS[fit['fits'], fit['sure']]} {_place(fit)}: {_needs(fit)}"


def _of_search(fit: Fit, search: Search) -> str:
    n, place = search["n"], _place(fit)
    if search["end"] == "none":
        return f"no {{n}} fits {place}: with {n}, {_needs(fit)}"
    if search["end"] == "flat":
        return f"the peak does not grow with {{n}}, or stops growing: with {n}, {_of_one_gpu(fit)}"
    if search["end"] == "host":
        return f"this machine has too little RAM to try more: with {n}, {_of_one_gpu(fit)}"
    about = "" if fit["simulated"] else "about "
    then = _needs(fit) if fit["fits"] else f"but {_of_one_gpu(fit)}"
    return f"the largest {{n}} that fits {place} is {about}{n}{':' if fit['fits'] else ','} {then}"


def headline(fit: Fit) -> str:
    if fit["search"]:
        return _of_search(fit, fit["search"])
    if not fit["gpus"]:
        return _of_one_gpu(fit)
    if not fit["fits"]:
        return f"no common GPU will do, not even the largest: {_of_one_gpu(fit)}"
    return f"it needs {_need(fit)}, so the smallest common GPU for it is the {fit['card']}"
