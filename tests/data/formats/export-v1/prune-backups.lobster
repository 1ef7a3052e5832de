# Exported by lobster-nb (format 1, checksum 108abeae0e77). Edit the cell, not this file.
# Tested by prune-backups.scenarios.yaml.
name: prune-backups
args:
  keepDays:
    default: 30  # a month
    description: "保留天数"
env:
  VAULT: "nightly"
steps:
  # Reading is safe.
  - id: scan
    command: backups list --json --older-than "$LOBSTER_ARG_KEEPDAYS"
  - id: rank
    command: backups rank --json
    stdin: $scan.stdout
  - id: review
    approval:
      prompt: 删除这些备份？
  - id: prune
    command: backups delete --json
    stdin: $rank.stdout
    condition: $review.approved
