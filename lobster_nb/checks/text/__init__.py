"""The rules, by topic. Each module here registers its own.

A rule's docstring is its entry in docs/lint-rules.md, and tests/data/lint_cases.yaml has a case for
each of its messages. A message says what Lobster will really do, and then what to write instead.
One mistake should get one finding, so a rule passes over what another explains better.
"""
