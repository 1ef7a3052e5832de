# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 4
workflow: refunds.lobster
shared:
  - name: default
    generated: xa98c999
    guards:
      command refunds pay: true
    gates:
      step-1:
        gate: '1'
        prompt: Pay these refunds?
        shows:
          items:
            - {order: 1042, amount: 30}
    calls:
      stage1:
        command: refunds list --json
        json:
          - {order: 1042, amount: 30}
      stage4:
        command: refunds pay --json
        stdin: '[{"order":1042,"amount":30}]'
        json: {paid: 1}
        guarded: true

scenarios:
  - name: approve 1
    generated: x23f757a
    uses: default
    answers: [approve step-1]
    calls: [stage1, stage4]
    expect:
      status: ok
      output:
        - {paid: 1}

  - name: reject 1
    generated: xd704712
    uses: default
    answers: [reject step-1]
    calls: [stage1]
    expect: {status: cancelled}

  - name: stage1 fails
    generated: x6505dfc
    uses: default
    calls: [stage1 fails]
    expect: {status: error}

  - name: approve 1, stage4 fails
    generated: x0cb06f0
    uses: default
    answers: [approve step-1]
    calls: [stage1, stage4 fails]
    expect: {status: error}
