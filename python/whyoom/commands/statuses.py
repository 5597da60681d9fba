"""The exit statuses of a check of memory. Programs seldom use these themselves."""

from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from whyoom.report.budget import Outcome

FAILED = 86
NOT_JUDGED = 87


def status_of(outcomes: Collection["Outcome"]) -> int:
    return FAILED if "over" in outcomes else NOT_JUDGED if "unknown" in outcomes else 0
