# Tool calls recorded by lobster-nb.
version: 2
run:
  status: ok
  workflow: 0ad7adb9fd879fba
  args: {keepDays: 7f51a634276b913f}
  answers: [cb839ac03777201d]
  result: 65021eaf40eea85f
  checksum: b7d8087de603b423
calls:
  - step: scan
    command: backups list --json --older-than 30
    env: {VAULT: nightly}
    json:
      - {id: 1}
  - step: rank
    command: backups rank --json
    env: {VAULT: nightly}
    stdin: |
      [{"id":1}]
    json:
      - {id: 1, rank: 2}
  - step: prune
    command: backups delete --json
    env: {VAULT: nightly}
    stdin: |
      [{"id":1,"rank":2}]
    json: {deleted: 1}
