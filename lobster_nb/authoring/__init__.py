"""Lint, path exploration, scenarios, export and graphs."""
