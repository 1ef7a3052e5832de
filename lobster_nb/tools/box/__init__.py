"""The box: walls that the operating system enforces, round a view of the files."""
