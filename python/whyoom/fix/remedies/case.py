"""What a remedy is given, and what it offers."""

import ast
import contextlib
import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from whyoom.fix import syntax
from whyoom.fix.patch import Patch
from whyoom.fix.project import Project
from whyoom.fix.source import Edit, Source, Unpatchable
from whyoom.report.model import FindingData, HolderData, Place, ValueType

TENSORS: tuple[ValueType, ...] = ("scalar", "tensor")
# An expression, and the types that it may have for a change to be valid.
Need = tuple[ast.expr, tuple[ValueType, ...]]
_TYPES_WITH: dict[str, tuple[ValueType, ...]] = {"item()": ("scalar",), "copy()": ("array",)}


def needs_of(nodes: Sequence[ast.expr], method: str) -> list[Need]:
    """For a call of the method on each."""
    return [(node, _TYPES_WITH.get(method, TENSORS)) for node in nodes]


def holder_key(finding: FindingData) -> str:
    """The same in a patched run, even if the finding is of another kind there."""
    holder = next(iter(finding["holders"]), None)
    return f"{holder['scope']}:{holder['path']}" if holder else finding["kind"]


class Alters(enum.IntEnum):
    """What a change may do to the results by its nature. Any more than that is a wrong patch."""

    NOTHING = 0
    OUTPUT = 1
    TRAINING = 2
    # Even where the values that were compared happen to agree.
    GRADIENTS = 3


@dataclass(frozen=True)
class Doubt:
    """How a change may harm code that a run did not reach."""

    reason: str
    # Whether only a backward() could come to harm.
    is_of_graph: bool = False


@dataclass(frozen=True)
class Change:
    what: str
    edits: list[Edit]
    alters: Alters = Alters.NOTHING
    warning: str | None = None
    # The expressions and assignment targets that lose their graph.
    cuts: Sequence[ast.expr] = ()
    # The variables and attributes through which the program could miss data that is let go.
    drops: Sequence[str] = ()
    # Those that lead to data which the text never reads, but which is saved if they are.
    trims: Sequence[str] = ()
    # Whether it is right for whatever the edited function is given.
    suits_any_caller: bool = False
    doubt: Doubt | None = None
    # The variables that it sets for the program.
    environment: Mapping[str, str] = field(default_factory=dict)
    needs: Sequence[Need] = ()
    # The `holder_key` of the finding that it is for.
    holder: str = ""


@dataclass(frozen=True)
class Case:
    finding: FindingData
    patch: Patch
    # Whether a trial run reaches the program's end, and so tries every later use of a value.
    runs_whole: bool
    # Whether there is time to read more of the program than the files on the stack.
    follows_imports: bool = True

    @property
    def holder(self) -> HolderData | None:
        return self.finding["holders"][0] if self.finding["holders"] else None

    @property
    def path(self) -> str:
        return (self.holder["path"] or "") if self.holder else ""

    @property
    def route(self) -> str:
        """The whole way from the root to the bytes."""
        return self.path + ((self.holder["tail"] or "") if self.holder else "")

    @property
    def owner(self) -> str | None:
        return self.holder["owner"] if self.holder else None

    @property
    def holds_graph(self) -> bool:
        return bool(self.holder and self.holder["graph_nodes"])

    @property
    def has_slight_graph(self) -> bool:
        """Whether the values themselves are the bulk."""
        holder = self.holder
        return bool(
            holder
            and holder["graph_bytes"]
            and 2 * holder["graph_bytes"] < holder["tensor_bytes"] + holder["host_bytes"]
        )

    @property
    def is_kept_by_library(self) -> bool:
        library = self.finding["library"]
        return bool(library and library["keeps"])

    @property
    def has_library_loop(self) -> bool:
        return bool(self.finding["loop"] and self.finding["loop"]["called_from"])

    @property
    def runs_backward(self) -> bool:
        return bool(self.finding["loop"] and self.finding["loop"]["runs_backward"])

    def at(self, place: Place | None) -> tuple[Source, ast.stmt]:
        if not place:
            raise Unpatchable
        source = self.patch.source(place["file"])
        return source, syntax.statement_at(source, place["line"])

    def blamed(self) -> tuple[Source, ast.stmt]:
        return self.at(self.finding["blame"])

    def loop(self) -> tuple[Source, syntax.Loop]:
        source, statement = self.at(self.finding["loop"])
        for node in [statement, *syntax.ancestors(source, statement)]:
            if isinstance(node, syntax.Loop):
                return source, node
        raise Unpatchable

    def sources(self) -> list[Source]:
        """The user's files that the finding runs through."""
        found = []
        for place in [self.finding["blame"], *self.finding["stack"], *self.finding["made_stack"]]:
            with contextlib.suppress(Unpatchable):
                found.append(self.at(place)[0])
        return list(dict.fromkeys(found))

    @cached_property
    def project(self) -> Project:
        first = self.sources()
        with contextlib.suppress(Unpatchable):
            first.append(self.at(self.finding["loop"])[0])
        return Project(list(dict.fromkeys(first)), self.patch, self.follows_imports)
