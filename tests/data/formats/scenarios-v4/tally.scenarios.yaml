# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 4
workflow: tally.lobster
shared:
  - name: default
    generated: x062a41f
    limits: {timeout_ms: 30000}
    guards:
      command mailer send: review
    mocked: [mailer send, orders list]
    sandbox: {}
    gates:
      review:
        prompt: Send it?
        shows:
          items:
            - {total: 40}
    calls:
      fetch:
        command: orders list
        json:
          - {total: 40}
      send:
        command: mailer send
        stdin: |
          [{"total":40}]
        json: {sent: true}
        guarded: true
    results:
      files-1:
        tally.json: added
      contents-1:
        tally.json: |
          [{"total":40}]

  - name: no total
    generated: x51c41ec
    case: no total
    guards:
      command mailer send: review
    expect_error: save
    mocked: [mailer send, orders list]
    sandbox: {}
    calls:
      fetch:
        command: orders list
        json:
          - {sum: 40}

scenarios:
  - name: approve review
    generated: x63db5ea
    uses: default
    answers: [approve review]
    calls: [fetch, send]
    expect:
      status: ok
      checks: [{run: wc -l < tally.json, stdout: 1}]
      output:
        - {sent: true}
      files: files-1
      contents: contents-1

  - name: reject review
    generated: x5639414
    uses: default
    answers: [reject review]
    calls: [fetch]
    expect: {status: cancelled, files: files-1, contents: contents-1}

  - name: fetch fails
    generated: xa9e2f96
    uses: default
    calls: [fetch fails]
    expect:
      status: error
      step: fetch
      files: {}

  - name: approve review, send fails
    generated: x184da15
    uses: default
    answers: [approve review]
    calls: [fetch, send fails]
    expect: {status: error, step: send, files: files-1, contents: contents-1}

  - name: straight through [no total]
    generated: x7fcbe7f
    case: no total
    uses: no total
    calls: [fetch]
    expect:
      status: error
      step: save
      files:
        tally.json: added
      contents:
        tally.json: ""

  - name: fetch fails [no total]
    generated: x018e8ed
    case: no total
    uses: no total
    calls: [fetch fails]
    expect:
      status: error
      step: fetch
      files: {}
