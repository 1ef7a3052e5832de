# Written by lobster-nb from the workflow and its cases. Do not edit it.
# After a change that you meant, or a merge conflict, run `lobster-nb test --update`.
version: 1
cases:
  - name: default
    events:
      scan:
        step: scan
        command: backups list --json --older-than 14
      review:
        gate: review
        prompt: Delete these backups?
        items:
          - {id: '2026-01-03', gigabytes: 41, pinned: false}
          - {id: '2026-01-17', gigabytes: 44, pinned: false}
      delete:
        step: delete
        command: backups delete --json
        stdin: '[{"gigabytes":41,"id":"2026-01-03","pinned":false},{"gigabytes":44,"id":"2026-01-17","pinned":false}]'
    paths:
      - name: approve review
        answers: {review: approve}
        does: [scan, review, delete]
        ends:
          status: ok
          output:
            - deleted: ['2026-01-03', '2026-01-17']
      - name: reject review
        answers: {review: reject}
        does: [scan, review]
        ends: {status: cancelled}
      - name: scan fails
        fails:
          - {step: scan, call: backups}
        does: [scan]
        ends: {status: error, step: scan}
      - name: approve review, delete fails
        answers: {review: approve}
        fails:
          - {step: delete, call: backups}
        does: [scan, review, delete]
        ends: {status: error, step: delete}
