"""The kinds of change that lower a peak. Each offers what the measurements favour."""

import contextlib

from whyoom.fix.fitting.change import Change
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.transformations import (
    accumulation,
    attention,
    batch_size,
    checkpointing,
    evaluation,
    gradients,
    loss,
    optimizer,
    precision,
    release,
    slices,
)
from whyoom.fix.source import Unpatchable

_ALL = (
    release.dead_variables,
    release.unread_again,
    release.stale_gradients,
    gradients.unused_graphs,
    gradients.shared_with_evaluation,
    gradients.untrained_modules,
    optimizer.temporaries,
    evaluation.collected_logits,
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
    changes: list[Change] = []
    for kind in _ALL:
        with contextlib.suppress(Unpatchable):
            changes.extend(kind(evidence))
    worthwhile = [change for change in changes if evidence.is_worthwhile(change.saves)]
    return sorted(worthwhile, key=lambda change: (change.cost, -change.saves))
