"""The rules that read text, by topic. Each module here registers its own.

tests/data/lint_cases.yaml has a case for each message. One mistake should get one finding, so a
rule passes over what another explains better.
"""
