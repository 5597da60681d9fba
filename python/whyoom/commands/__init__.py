"""One module per command. Each has `register(commands)`, which adds its parser."""
