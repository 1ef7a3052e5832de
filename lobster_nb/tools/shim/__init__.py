"""Running shell text so that each program in it is decided in Python."""
