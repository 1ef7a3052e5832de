name: cleanup
args:
  days:
    default: 30
steps:
  - id: find
    command: bash scripts/find-old.sh "$LOBSTER_ARG_DAYS"
  - id: confirm
    approval: Remove these files?
    stdin: $find.stdout
  - id: remove
    command: bash scripts/remove.sh
    stdin: $find.stdout
    condition: $confirm.approved
