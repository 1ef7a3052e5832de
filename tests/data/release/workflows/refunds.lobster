# Exported by lobster-nb (format 1, checksum 0a8f8472a72c). Edit the cell, not this file.
# Tested by refunds.scenarios.yaml.
name: refunds
steps:
  - id: part1
    pipeline: >-
      exec --json --shell 'refunds list --json'
      | where amount<100
      | json
  - id: gate1
    stdin: $part1.json
    approval:
      prompt: Pay these refunds?
      preview: ""
  - id: part2
    stdin: $gate1.json
    pipeline: exec --json --stdin json --shell 'refunds pay --json' | json
