"""A workflow's steps, data flow and gates as a graph."""
