"""Steps, stages, gates, retries and limits. The world is reached only through `Tools`."""
