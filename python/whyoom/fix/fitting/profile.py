"""What the profiler measured in one process. inject/boot/_whyoom_profile.py writes it."""

import ast
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class Value:
    """The largest that an expression gave. A module's bytes include its gradients."""

    kind: Literal["tensor", "module", "optimizer", "mapping", "sequence"]
    bytes: int
    shape: list[int] = field(default_factory=list)
    dtype: str = ""
    is_parameter: bool = False
    module: int = -1
    # Of an optimizer: its class, and the keywords that it takes.
    type: str = ""
    options: list[str] = field(default_factory=list)
    # Of a container: its first items', with None for what is no tensor.
    shapes: list[list[int] | None] = field(default_factory=list)


@dataclass(frozen=True)
class Site:
    """A statement, an expression or a module, over all its calls."""

    calls: int = 0
    # When it first and last began, on the clock of `Profile.peak_tick`.
    first: int = 0
    last: int = 0
    # The highest level within it, and the level as that call began.
    high: int = 0
    start: int = 0
    # The updates that had been made when `high` last rose.
    news: int = 0
    # The highest level that followed it, up to the end of the next backward pass. Until then, its
    # `kept_calls` calls left `kept` bytes behind, of which they returned `outputs`. No one call
    # left more than `largest`.
    top: int = 0
    kept: int = 0
    kept_calls: int = 0
    outputs: int = 0
    largest: int = 0
    # The most that one call released.
    freed: int = 0
    has_graph: bool = False
    is_differentiated: bool = False
    # Whether a module in training mode ran within it: any, one with dropout, and a BatchNorm.
    ran_in_training: bool = False
    is_random: bool = False
    mixes_rows: bool = False
    value: Value | None = None
    # The least of its whole numbers, if that is not above 0.
    least: int | None = None

    @property
    def rise(self) -> int:
        return self.high - self.start

    @property
    def bytes(self) -> int:
        return self.value.bytes if self.value else 0

    @property
    def shape(self) -> list[int]:
        return self.value.shape if self.value else []

    @property
    def saved(self) -> int:
        """What its calls leave to the backward pass, besides their results."""
        return self.kept - self.outputs


def _site(fields: dict[str, Any]) -> Site:
    return Site(**{**fields, "value": fields["value"] and Value(**fields["value"])})


@dataclass(eq=False)
class Module:
    # Its own first.
    classes: list[str]
    # The file and the line of its `forward`.
    forward: tuple[str, int] | None
    # The methods of libraries' models that it has.
    switches: list[str]
    settings: dict[str, Any]
    has_buffers: bool
    children: dict[str, "Module"]
    # The bytes of its own parameters that an optimizer has, and of those that get a gradient
    # although none has them.
    trained: int
    idle: int
    site: Site

    def walk(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], "Module"]]:
        yield path, self
        for name, child in self.children.items():
            yield from child.walk((*path, name))

    def inside(self) -> set["Module"]:
        return {module for _, module in self.walk()}


class Profile:
    def __init__(self, data: bytes) -> None:
        raw = json.loads(data)
        self.main = Path(raw["main"])
        self.files = [Path(file) for file in raw["files"]]
        self.peak: int = raw["peak"]
        self.peak_tick: int = raw["peak_tick"]
        self.peak_phase: Literal["forward", "backward", "update"] = raw["peak_phase"]
        # The updates, the backward passes and the calls of modules that were finished.
        self.progress: tuple[int, ...] = tuple(raw["progress"])
        self.is_half: bool = raw["is_half"]
        self._sites = {
            (Path(file), place): _site(fields)
            for file, sites in raw["sites"].items()
            for place, fields in sites.items()
        }
        self.modules = [
            Module(**{**fields, "site": _site(fields["site"]) if "site" in fields else Site()})
            for fields in raw["modules"]
        ]
        for module, fields in zip(self.modules, raw["modules"], strict=True):
            module.children = {name: self.modules[n] for name, n in fields["children"].items()}

    def site(self, file: Path, node: ast.AST) -> Site:
        """An empty one for what never ran."""
        if not isinstance(node, ast.stmt | ast.expr):
            return Site()
        kind = "statement" if isinstance(node, ast.stmt) else "expression"
        place = f"{kind} {node.lineno}:{node.col_offset}-{node.end_lineno}:{node.end_col_offset}"
        return self._sites.get((file, place), Site())

    def last_news(self, above: int) -> int:
        """The updates after which no place rose further above a level."""
        return max((site.news for site in self._sites.values() if site.high > above), default=0)
