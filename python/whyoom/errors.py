"""The one error that reaches the user as a line of text."""


class WhyoomError(Exception):
    """Something that the user can put right. The message names the cause, in one line."""
