"""The way from a variable to the bytes, as the links of a picture."""

import re
from typing import NamedTuple

from whyoom.report.messages.phrases import count, holder_name
from whyoom.report.model import HolderData
from whyoom.sizes import format_size
from whyoom.thresholds import MINOR_MEMORY_RATIO

_STEP = re.compile(r'(\["(?:.*?)"\]|\[\*\]|\.\w+| -> )', re.DOTALL)
_MOST_LINKS = 9
_ROOTS = {"native": "held from C", "cycle": "in a cycle", "none": "holder unknown"}


class Link(NamedTuple):
    name: str
    caption: str
    role: str  # "root", "step", "graph" or "bytes"


def _steps(text: str) -> list[str]:
    steps = [step.strip() for step in _STEP.split(text)]
    return [step for step in steps if step not in ("", "->")]


def _root_caption(holder: HolderData) -> str:
    if holder["root"] in _ROOTS:
        return _ROOTS[holder["root"]]
    scope = holder["scope"]
    return f"variable in {scope}()" if scope and scope != "<module>" else "global variable"


def _step(name: str, items: str) -> Link:
    for kind in ("closure variable", "frame variable"):
        if name.startswith(f"{kind} "):
            return Link(name.removeprefix(f"{kind} "), kind, "step")
    captions = {"[*": items, '["': "dict entry"}
    return Link(name, "attribute" if name[0] == "." else captions.get(name[:2], ""), "step")


def _end(holder: HolderData) -> Link:
    size = format_size(holder["tensor_bytes"] + holder["host_bytes"])
    noun = "array" if holder["array_bytes"] > holder["tensor_bytes"] else "tensor"
    if (
        not holder["storages"]
        or MINOR_MEMORY_RATIO * (holder["tensor_bytes"] + holder["array_bytes"])
        < holder["host_bytes"]
    ):
        return Link(size, "host memory", "bytes")
    return Link(size, count(holder["storages"], noun), "bytes")


def _finished(links: list[Link], holder: HolderData) -> list[Link]:
    if len(links) > _MOST_LINKS:
        half = _MOST_LINKS // 2
        links[half:-half] = [Link("…", f"{len(links) - 2 * half} more steps", "step")]
    return [*links, _end(holder)] if holder["tensor_bytes"] + holder["host_bytes"] else links


def chain_of(holder: HolderData) -> list[Link]:
    root, *path = _steps(holder_name(holder)) or [""]
    links = [Link(root, _root_caption(holder), "root")]
    links += [_step(name, "each item") for name in path]
    if path[-1:] == ["[*]"]:
        links[-1] = _step("[*]", count(holder["count"], "item"))
    if holder["root"] == "cycle":
        return _finished(links, holder)
    tail = [name for name in _steps(holder["tail"] or "") if name != "a saved tensor"]
    graph = Link(f"{holder['graph_nodes']:,} nodes", "autograd graph", "graph")
    if holder["graph_nodes"] and ".grad_fn" not in path + tail:
        tail.append(".grad_fn")
    for name in tail:
        links.append(_step(name, "each item"))
        if name == ".grad_fn" and holder["graph_nodes"] and graph not in links:
            links.append(graph)
    return _finished(links, holder)
