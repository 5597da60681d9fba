"""What a simulated GPU can and cannot vouch for."""

from collections.abc import Callable, Iterator

from whyoom.simulator.summary import Simulated

_MOST_LINES = 3


def gpu_name(simulated: Simulated) -> str:
    return f"{simulated['count']} x " * (simulated["count"] > 1) + simulated["gpu"]


def describe_simulation(simulated: Simulated, cite: Callable[[str, int], str]) -> Iterator[str]:
    """`cite` gives the short name of a file's line."""
    rank = ", with rank 0 standing for all" if simulated["one_rank"] else ""
    sizes = "are exact" if simulated["exact"] else "are not exact"
    yield (
        f"this ran on a simulated GPU ({gpu_name(simulated)}{rank}). The numbers that the program "
        f"printed, and all times, mean nothing. Its memory figures {sizes}."
    )
    lines = simulated["depends_on_values"]
    for line in lines[:_MOST_LINES]:
        place = cite(line["file"], line["line"] or 0) if line["file"] else "the run"
        yield f"{place} depends on a value that is not known: {line['what']}."
    if len(lines) > _MOST_LINES:
        yield f"{len(lines) - _MOST_LINES} more such lines are in --json."
    if simulated["unmodelled"]:
        yield f"the simulator has no model of {', '.join(simulated['unmodelled'])}."
    if simulated["guessed"]:
        yield f"these sizes are estimates: {'; '.join(simulated['guessed'])}."
