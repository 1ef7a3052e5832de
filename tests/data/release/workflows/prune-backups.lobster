# Exported by lobster-nb (format 1, checksum 3ddc31f7f1ca). Edit the cell, not this file.
# Tested by prune-backups.scenarios.yaml.
name: prune-backups
args:
  keepDays:
    default: 30
steps:
  - id: scan
    run: backups list --json --older-than "$LOBSTER_ARG_KEEPDAYS"
  - id: unpinned
    pipeline: where pinned=false | json  # `json` keeps one item a list
    stdin: $scan.json
  - id: review
    approval:
      prompt: Delete these backups?
    stdin: $unpinned.json
  - id: delete
    run: backups delete --json
    stdin: $unpinned.json
    when: $review.approved
