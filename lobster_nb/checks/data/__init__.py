"""Warnings that only a run's own data can give. They never change its result."""
