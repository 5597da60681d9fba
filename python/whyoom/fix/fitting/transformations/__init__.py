"""The kinds of change that lower a peak. Each offers what the measurements favour."""

from whyoom.fix.fitting.change import Change
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.transformations import (
    accumulation,
    attention,
    batch_size,
    checkpointing,
    gradients,
    loss,
    optimizer,
    precision,
    release,
    slices,
)

_ALL = (
    release.dead_variables,
    release.unread_again,
    release.stale_gradients,
    gradients.unused_graphs,
    gradients.shared_with_evaluation,
    gradients.untrained_modules,
    optimizer.temporaries,
    attention.written_out,
    attention.switches,
    accumulation.in_loop,
    batch_size.with_accumulation,
    batch_size.smaller,
    loss.in_chunks,
    checkpointing.switches,
    checkpointing.calls,
    checkpointing.layers,
    slices.of_calls,
    precision.autocast,
)


def propose(evidence: Evidence) -> list[Change]:
    """The cheapest first, and among those the one that saves most."""
    changes = [change for kind in _ALL for change in kind(evidence)]
    worthwhile = [change for change in changes if evidence.is_worthwhile(change.saves)]
    return sorted(worthwhile, key=lambda change: (change.cost, -change.saves))
