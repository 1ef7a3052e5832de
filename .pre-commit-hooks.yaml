- id: lobster-nb-lint
  name: Lint Lobster workflows
  description: Finds what Lobster would refuse or silently get wrong. Nothing is run.
  entry: lobster-nb lint
  language: python
  files: (?i)\.lobster$
