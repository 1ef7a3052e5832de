"""Shell text, as the linter and the short forms read it."""
