"""YAML with positions: reading it as Lobster does, and editing it in place."""
