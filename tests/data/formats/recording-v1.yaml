# Tool calls recorded by lobster-nb.
version: 1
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
