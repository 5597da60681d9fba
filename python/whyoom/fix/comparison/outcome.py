"""How one kind of result compares between an unpatched and a patched run."""

import enum
from dataclasses import dataclass, replace


class Outcome(enum.Enum):
    """From the least telling to the worst."""

    NONE = "none"
    SAME = "same"
    NOT_COMPARABLE = "not-comparable"
    DIFFERENT = "different"


@dataclass(frozen=True)
class Comparison:
    outcome: Outcome
    # Only what could have shown a difference counts.
    compared: int
    # The first difference, or what could not be compared.
    detail: str | None = None
    # Whether the difference is that a result is gone.
    is_lost: bool = False


def worst(parts: list[Comparison]) -> Comparison:
    found = max(
        parts,
        key=lambda part: (list(Outcome).index(part.outcome), part.is_lost),
        default=Comparison(Outcome.NONE, 0),
    )
    return replace(found, compared=sum(part.compared for part in parts))
