"""The default limits, which the functions, the magics and the command share."""

# OpenClaw's limits on one call of its `lobster` tool.
TIMEOUT_MS = 20_000
MAX_STDOUT_BYTES = 512_000

# Exploration stops at this many paths, and then says that it proves nothing.
MAX_PATHS = 500
