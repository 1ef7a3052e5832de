# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 2
workflow: prune-backups.lobster
scenarios:
  - name: approve review
    generated: xb7cec5b
    args: {keepDays: 14}
    answers:
      - gate: review
        prompt: Delete these backups?
        shows: &items
          items:
            - {id: '2026-01-03', gigabytes: 41, pinned: false}
            - {id: '2026-01-17', gigabytes: 44, pinned: false}
        answer: approve
    calls:
      - &scan
        step: scan
        command: backups list --json --older-than 14
        json:
          - {id: '2026-01-03', gigabytes: 41, pinned: false}
          - {id: '2026-01-10', gigabytes: 43, pinned: true}
          - {id: '2026-01-17', gigabytes: 44, pinned: false}
      - step: delete
        command: backups delete --json
        stdin: '[{"id":"2026-01-03","gigabytes":41,"pinned":false},{"id":"2026-01-17","gigabytes":44,"pinned":false}]'
        json:
          deleted: ['2026-01-03', '2026-01-17']
        guarded: true
    expect:
      status: ok
      output:
        - deleted: ['2026-01-03', '2026-01-17']

  - name: reject review
    generated: x5ceff5e
    args: {keepDays: 14}
    answers:
      - gate: review
        prompt: Delete these backups?
        shows: *items
        answer: reject
    calls:
      - *scan
    expect:
      status: cancelled

  - name: scan fails
    generated: x787ee85
    args: {keepDays: 14}
    calls:
      - step: scan
        command: backups list --json --older-than 14
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: approve review, delete fails
    generated: xaff64d0
    args: {keepDays: 14}
    answers:
      - gate: review
        prompt: Delete these backups?
        shows: *items
        answer: approve
    calls:
      - *scan
      - step: delete
        command: backups delete --json
        stdin: '[{"id":"2026-01-03","gigabytes":41,"pinned":false},{"id":"2026-01-17","gigabytes":44,"pinned":false}]'
        stderr: |
          made to fail by the test
        exit_code: 1
        guarded: true
    expect:
      status: error
