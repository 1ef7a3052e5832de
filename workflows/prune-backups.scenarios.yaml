# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 4
workflow: prune-backups.lobster
shared:
  - name: default
    generated: xd974364
    args: {keepDays: 14}
    guards:
      command backups delete: true
    gates:
      review:
        prompt: Delete these backups?
        shows:
          items:
            - {id: '2026-01-03', gigabytes: 41, pinned: false}
            - {id: '2026-01-17', gigabytes: 44, pinned: false}
    calls:
      scan:
        command: backups list --json --older-than 14
        json:
          - {id: '2026-01-03', gigabytes: 41, pinned: false}
          - {id: '2026-01-10', gigabytes: 43, pinned: true}
          - {id: '2026-01-17', gigabytes: 44, pinned: false}
      delete:
        command: backups delete --json
        stdin: '[{"id":"2026-01-03","gigabytes":41,"pinned":false},{"id":"2026-01-17","gigabytes":44,"pinned":false}]'
        json:
          deleted: ['2026-01-03', '2026-01-17']
        guarded: true

scenarios:
  - name: approve review
    generated: x973b237
    uses: default
    answers: [approve review]
    calls: [scan, delete]
    expect:
      status: ok
      output:
        - deleted: ['2026-01-03', '2026-01-17']

  - name: reject review
    generated: xf2f83e8
    uses: default
    answers: [reject review]
    calls: [scan]
    expect: {status: cancelled}

  - name: scan fails
    generated: xce5d21b
    uses: default
    calls: [scan fails]
    expect: {status: error, step: scan}

  - name: approve review, delete fails
    generated: x1b10be4
    uses: default
    answers: [approve review]
    calls: [scan, delete fails]
    expect: {status: error, step: delete}
