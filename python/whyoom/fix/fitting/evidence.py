"""A profile beside the sources that it is of: what a transformation decides by."""

import ast
import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from whyoom.fix import syntax
from whyoom.fix.fitting.profile import Module, Profile, Site
from whyoom.fix.patch import Patch
from whyoom.fix.source import Source, Unpatchable
from whyoom.thresholds import AT_PEAK_SHARE, WORTHWHILE_SHARE

_Node = TypeVar("_Node", bound=ast.AST)
_PARTS_WHEN_NO_ROOM = 8


@dataclass
class Evidence:
    profile: Profile
    patch: Patch
    command: list[str]
    # The level that the peak has to come down to.
    target: int
    # If the run ended in an out-of-memory error, what it asked for then.
    requested: int | None = None
    on_gpu: bool = False

    @cached_property
    def sources(self) -> list[Source]:
        found = []
        for path in self.profile.files:
            with contextlib.suppress(Unpatchable):
                found.append(self.patch.source(path))
        return found

    @property
    def peak(self) -> int:
        return self.profile.peak

    @property
    def excess(self) -> int:
        """A run that failed may need any amount more, so it is taken to need twice as much."""
        if self.requested is None:
            return max(self.peak - self.target, 1)
        return self.peak + self.requested

    def site(self, source: Source, node: ast.AST) -> Site:
        return self.profile.site(source.path, node)

    def each(self, kind: type[_Node]) -> Iterator[tuple[Source, _Node, Site]]:
        """The nodes that ran."""
        for source in self.sources:
            for node in syntax.find(source.tree, kind):
                if (site := self.site(source, node)).calls:
                    yield source, node, site

    def module(self, source: Source, node: ast.AST) -> Module | None:
        value = self.site(source, node).value
        return self.profile.modules[value.module] if value and value.kind == "module" else None

    def tensor(self, source: Source, node: ast.AST) -> list[int] | None:
        """The shape, if the expression gave a tensor."""
        value = self.site(source, node).value
        return value.shape if value and value.kind == "tensor" else None

    def is_own_function(self, call: ast.Call) -> bool:
        return any(syntax.functions_named(each, syntax.last_name(call)) for each in self.sources)

    def is_worthwhile(self, size: float) -> bool:
        return size >= min(WORTHWHILE_SHARE * (self.peak + (self.requested or 0)), self.excess)

    def holds_peak(self, site: Site) -> bool:
        return site.high >= AT_PEAK_SHARE * self.peak

    def leads_to_peak(self, site: Site) -> bool:
        return site.top >= AT_PEAK_SHARE * self.peak

    def is_trained(self, site: Site) -> bool:
        """Whether a backward pass goes through it, or may have, had the run got so far."""
        return site.is_differentiated or (site.has_graph and self.requested is not None)

    def parts_for(self, size: int) -> int:
        """In how many parts to take what makes up `size` bytes of the peak."""
        room = size - self.excess
        if room <= size / 64:
            return _PARTS_WHEN_NO_ROOM
        return max(2, 2 ** math.ceil(math.log2(size / room / AT_PEAK_SHARE)))

    def unreached(self, pattern: str) -> str | None:
        """A call of such a name that never ran."""
        for source in self.sources:
            for call in syntax.calls(source.tree, pattern):
                statement = syntax.statement_of(source, call)
                if not self.site(source, call).calls and not hasattr(statement, "body"):
                    return f"`{ast.unparse(call.func)}()` in {source.path.name}"
        return None

    def named_modules(self) -> Iterator[tuple[Source, ast.Assign, str, Module]]:
        """Where each module is first given a name."""
        seen: set[Module] = set()
        assignments = sorted(self.each(ast.Assign), key=lambda each: each[2].first)
        for source, statement, _ in assignments:
            module, target = self.module(source, statement.value), statement.targets[0]
            if module and module not in seen and isinstance(target, ast.Name | ast.Attribute):
                seen.add(module)
                yield source, statement, source.of(target), module

    @cached_property
    def place_of_peak(self) -> frozenset[str]:
        """Tells one peak from another, whatever else is patched."""
        around = [
            ast.unparse(statement)
            for _, statement, site in self.each(ast.stmt)
            if site.high == self.peak
        ]
        return frozenset([self.profile.peak_phase, *around])
