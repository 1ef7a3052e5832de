"""The rules that read a run's data. Each takes a fact that the engine reports, and its step."""
