"""Turning a run into a portable file, with the scenarios that tested it."""
