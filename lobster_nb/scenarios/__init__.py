"""Stored paths of a workflow, and replaying them here or on real Lobster."""
