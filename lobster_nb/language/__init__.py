"""Text to models with positions. Nothing here does I/O."""
