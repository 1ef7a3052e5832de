"""`doctor --self-test`: try the walls and ordinary scripts on this machine."""
