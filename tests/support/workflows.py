"""Workflows to test with: one realistic sample, and a short way to write others."""

import json

# A workflow in the tutorial's short forms.
PRUNE = """\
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
    command: backups list --json --older-than $keepDays
  - id: rank
    command: backups rank --json
    stdin: $scan.stdout
  - id: review
    approval: required
    prompt: "删除这些备份？"
  - id: prune
    command: backups delete --json
    stdin: $rank.stdout
    condition: $review.approved
"""
BACKUPS = """
    input=$(cat)
    echo "$VAULT $* <$input>" >>"$HOME/calls.log"
    case $1 in
      list) echo '[{"id":1}]' ;;
      rank) echo '[{"id":1,"rank":2}]' ;;
      delete) echo '{"deleted":1}' ;;
    esac
"""


def mock_backups(mocks):
    mocks.command("backups list", json=[{"id": 1}])
    mocks.command("backups rank")(lambda call: [{**item, "rank": 2} for item in call.json])
    mocks.command("backups delete", json={"deleted": 1}, guarded=True)


def steps(*fields, **top):
    """A workflow of these steps, with the ids a, b, c, … unless they have their own."""
    named = []
    for index, step in enumerate(fields):
        if isinstance(step, str):
            step = {"run": step}
        named.append({"id": chr(ord("a") + index), **step})
    return json.dumps({**top, "steps": named}, ensure_ascii=False)
