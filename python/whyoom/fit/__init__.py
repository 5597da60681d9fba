"""Whether a job fits on a GPU."""
