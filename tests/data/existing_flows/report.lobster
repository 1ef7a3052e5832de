name: report
args:
  team:
    default: support
steps:
  - id: count
    command: bash scripts/count-tickets.sh "$LOBSTER_ARG_TEAM"
  - id: tell
    workflow: notify.lobster
    workflow_args:
      channel: ${team}
    condition: $count.json.open > 0
