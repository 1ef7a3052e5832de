"""The verbs that `%lobster` and `lobster-nb` share. Each adapter shows their results its own way."""
