"""Trying every path of a run, and reporting what is unsafe."""
