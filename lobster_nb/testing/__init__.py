"""The one check of a workflow, and what leads to it from a run, a file or a folder."""
