"""`Finding`, and every rule: those that read text, those that read a run's data, and those of paths."""
