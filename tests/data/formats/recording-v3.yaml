# Tool calls recorded by lobster-nb.
# Checksum of all below, which shows an edit: a9f5bbefcf6f73b3
# Hidden: nothing.
version: 3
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
inputs:
  scan:
    the arg `keepDays`: 7f51a634276b913f
    '`VAULT` in the `env`': 80bb57a3b713960f
    the variable `LOBSTER_ARG_KEEPDAYS`: e9c89a98feffd48c
    the `cwd`: 7299b59de0b5dad3
  rank:
    '`VAULT` in the `env`': 80bb57a3b713960f
    the `cwd`: 7299b59de0b5dad3
  prune:
    '`VAULT` in the `env`': 80bb57a3b713960f
    the `cwd`: 7299b59de0b5dad3
