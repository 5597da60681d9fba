"""Reads which lines of a simulated run depended on values that were not known."""

import json
from pathlib import Path

from whyoom.simulator.summary import Dependence


def depends_on_values(folder: Path) -> list[Dependence]:
    """One `{"file", "line", "what"}` for each line, from all processes of the simulation whose
    folder this is. The run is exact only if there is none. `file` and `line` are None where a
    process could compute no values at all."""
    lines: dict[tuple[str, int], Dependence] = {}
    for path in sorted(Path(folder).glob("unknown-values-*.jsonl")):
        for row in path.read_bytes().splitlines():
            try:
                note = json.loads(row)
            except ValueError:  # The process was killed as it wrote.
                continue
            lines.setdefault((note["file"] or "", note["line"] or 0), note)
    return [lines[place] for place in sorted(lines)]
