"""Keeps a trial run from changing the user's files. src/sandbox does the work."""

from whyoom.launch.sandbox.containment import Sandbox, describe_limits

__all__ = ["Sandbox", "describe_limits"]
