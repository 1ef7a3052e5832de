"""Places in which programs really run, and change nothing on this machine."""
