"""The rules, by topic. Each module here registers its own."""
