# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 2
workflow: refunds.lobster
scenarios:
  - name: approve 1
    generated: x253764f
    answers:
      - gate: '1'
        prompt: Pay these refunds?
        shows: &items
          items:
            - {order: 1042, amount: 30}
        answer: approve
    calls:
      - &stage1
        step: stage1
        command: refunds list --json
        json:
          - {order: 1042, amount: 30}
      - step: stage4
        command: refunds pay --json
        stdin: '[{"order":1042,"amount":30}]'
        json: {paid: 1}
        guarded: true
    expect:
      status: ok
      output:
        - {paid: 1}

  - name: reject 1
    generated: x0159099
    answers:
      - gate: '1'
        prompt: Pay these refunds?
        shows: *items
        answer: reject
    calls:
      - *stage1
    expect:
      status: cancelled

  - name: stage1 fails
    generated: x4875a4d
    calls:
      - step: stage1
        command: refunds list --json
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: approve 1, stage4 fails
    generated: x5cc3471
    answers:
      - gate: '1'
        prompt: Pay these refunds?
        shows: *items
        answer: approve
    calls:
      - *stage1
      - step: stage4
        command: refunds pay --json
        stdin: '[{"order":1042,"amount":30}]'
        stderr: |
          made to fail by the test
        exit_code: 1
        guarded: true
    expect:
      status: error
