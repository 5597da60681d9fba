"""Says what holds a PyTorch program's memory, which line keeps it and what to change."""
