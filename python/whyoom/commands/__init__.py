"""One module per command, whose `register(commands)` adds its parser, and what those share."""
