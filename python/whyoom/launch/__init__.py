"""Starts a job, contains it if it is a trial run, and keeps its folder."""
