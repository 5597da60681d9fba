"""The search for a change that makes a program fit, when nothing in it leaks."""
