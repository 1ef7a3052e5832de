"""What OpenClaw adds around Lobster: its requests, its config and its checks."""
