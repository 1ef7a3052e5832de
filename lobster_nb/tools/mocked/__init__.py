"""Tools whose calls are answered by mocks, or by recorded calls."""
