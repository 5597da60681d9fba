"""From a run's recordings to its report: facts from the engine, then words."""
