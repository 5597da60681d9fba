"""Patches for findings, and the runs that prove them."""
