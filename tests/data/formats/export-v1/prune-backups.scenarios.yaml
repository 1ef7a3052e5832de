# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 1
workflow: prune-backups.lobster
scenarios:
  - name: approve review
    generated: xc196d8b
    answers:
      - {gate: review, prompt: 删除这些备份？, answer: approve}
    calls:
      - &scan
        step: scan
        command: backups list --json --older-than 30
        env: {VAULT: nightly}
        json:
          - {id: 1}
      - &rank
        step: rank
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
        guarded: true
    expect:
      status: ok
      output:
        - {deleted: 1}

  - name: reject review
    generated: x01685a5
    answers:
      - {gate: review, prompt: 删除这些备份？, answer: reject}
    calls:
      - *scan
      - *rank
    expect:
      status: cancelled

  - name: scan fails
    generated: x957f11a
    calls:
      - step: scan
        command: backups list --json --older-than 30
        env: {VAULT: nightly}
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: rank fails
    generated: x99cd826
    calls:
      - *scan
      - step: rank
        command: backups rank --json
        env: {VAULT: nightly}
        stdin: |
          [{"id":1}]
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: approve review, prune fails
    generated: x2fdf413
    answers:
      - {gate: review, prompt: 删除这些备份？, answer: approve}
    calls:
      - *scan
      - *rank
      - step: prune
        command: backups delete --json
        env: {VAULT: nightly}
        stdin: |
          [{"id":1,"rank":2}]
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error
