# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 2
workflow: report.lobster
scenarios:
  - name: approve review
    generated: xdf9185a
    allow: [rm]
    mocked: [mailer send]
    mocked_steps: [total]
    sandbox: &files
      files:
        in/orders.csv: |
          7,40
      setup: echo 8,2 >>in/orders.csv
    answers:
      - {gate: review, prompt: 'Send the report?', answer: approve}
    calls:
      - &total
        step: total
        command: shop total
        json: 42
      - step: send
        command: mailer send
        stdin: |
          42
          7,40
          8,2
        guarded: true
    expect:
      status: ok
      output: []
      files:
        in/orders.csv: deleted
        report.txt: added
      contents: &reporttxt
        report.txt: |
          42
          7,40
          8,2

  - name: reject review
    generated: x5a990b7
    allow: [rm]
    mocked: [mailer send]
    mocked_steps: [total]
    sandbox: *files
    answers:
      - {gate: review, prompt: 'Send the report?', answer: reject}
    calls:
      - *total
    expect:
      status: cancelled
      files: &reporttxt-2
        report.txt: added
      contents: *reporttxt

  - name: total fails
    generated: x4fc3cfd
    allow: [rm]
    mocked: [mailer send]
    mocked_steps: [total]
    sandbox: *files
    calls:
      - step: total
        command: shop total
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error
      files: {}

  - name: approve review, send fails
    generated: x739e186
    allow: [rm]
    mocked: [mailer send]
    mocked_steps: [total]
    sandbox: *files
    answers:
      - {gate: review, prompt: 'Send the report?', answer: approve}
    calls:
      - *total
      - step: send
        command: mailer send
        stdin: |
          42
          7,40
          8,2
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error
      files: *reporttxt-2
      contents: *reporttxt
