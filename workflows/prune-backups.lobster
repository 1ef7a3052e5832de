# Exported by lobster-nb (format 1, checksum cb8490d550d5). Edit the cell, not this file.
# Tested by prune-backups.scenarios.yaml.
name: prune-backups
args:
  keepDays:
    default: 30
steps:
  - id: scan
    run: backups list --json --older-than "$LOBSTER_ARG_KEEPDAYS"
  - id: unpinned
    pipeline: where pinned=false | json  # with `json`, even one item is a list
    stdin: $scan.json
  - id: review
    approval:
      prompt: Delete these backups?
    stdin: $unpinned.json
  - id: delete
    run: backups delete --json
    stdin: $unpinned.json
    when: $review.approved
