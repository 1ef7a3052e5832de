"""Gates that wait for an answer, in this process or on disk."""
