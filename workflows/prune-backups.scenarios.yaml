# The cases that test this workflow, with `lobster-nb test` or pytest. Edit them freely.
# What each case does is kept in the snapshot beside this file.
version: 5
workflow: prune-backups.lobster
cases:
  - name: default
    args: {keepDays: 14}
    guards:
      command backups delete: true
    replies:
      - step: scan
        command: backups list
        json:
          - {id: '2026-01-03', gigabytes: 41, pinned: false}
          - {id: '2026-01-10', gigabytes: 43, pinned: true}
          - {id: '2026-01-17', gigabytes: 44, pinned: false}
      - step: delete
        command: backups delete
        json:
          deleted: ['2026-01-03', '2026-01-17']
