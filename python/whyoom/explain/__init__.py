"""Reads what `whyoom explain` is given: a log or an allocator snapshot. src/explain judges it."""
