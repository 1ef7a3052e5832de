"""The implementations of the engine's `Tools`: real, mocked and recorded."""
