"""Tools that reach the world: processes, the gateway and Lobster's state."""
