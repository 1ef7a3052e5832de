# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 2
workflow: report.lobster
shared:
  - name: default
    generated: x0f34dae
    allow: [rm]
    mocked: [mailer send]
    mocked_steps: [total]
    sandbox:
      files:
        in/orders.csv: |
          7,40
      setup: echo 8,2 >>in/orders.csv
    gates:
      review:
        prompt: Send the report?
    calls:
      total:
        command: shop total
        json: 42
      send:
        command: mailer send
        stdin: |
          42
          7,40
          8,2
        guarded: true
      send-2:
        step: send
        command: mailer send
        stdin: |
          42
          7,40
          8,2
    results:
      files-1: {report.txt: added}
      contents-1:
        report.txt: |
          42
          7,40
          8,2

scenarios:
  - name: approve review
    generated: x1acde6f
    uses: default
    answers: [approve review]
    calls: [total, send]
    expect:
      status: ok
      output: []
      files: {in/orders.csv: deleted, report.txt: added}
      contents: contents-1

  - name: reject review
    generated: x32c5469
    uses: default
    answers: [reject review]
    calls: [total]
    expect: {status: cancelled, files: files-1, contents: contents-1}

  - name: total fails
    generated: xae695b6
    uses: default
    calls: [total fails]
    expect:
      status: error
      files: {}

  - name: approve review, send fails
    generated: x0d2f174
    uses: default
    answers: [approve review]
    calls: [total, send-2 fails]
    expect: {status: error, files: files-1, contents: contents-1}
