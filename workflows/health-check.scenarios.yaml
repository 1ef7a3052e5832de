# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 2
workflow: health-check.lobster
scenarios:
  - name: straight through
    generated: x346b31d
    calls:
      - &services
        step: services
        command: services list --json
        stderr: timeout
        exit_code: 1
        concurrent: true
      - &alerts
        step: alerts
        command: alerts count --json
        json: {open: 0}
        concurrent: true
      - &services-2
        step: services
        command: services list --json
        json: [api, search]
        concurrent: true
      - *alerts
      - &state
        step: state
        command: probe api
        env: {SERVICE: api}
        json: {up: true}
      - &state-2
        step: state
        command: probe search
        env: {SERVICE: search}
        json: {up: false}
      - &page
        step: page
        command: page --new
        stdin: '["search"]'
        json: {paged: true}
    expect:
      status: ok
      output:
        - {paged: true}

  - name: alerts fails
    generated: x79ea2d2
    calls:
      - *services
      - &alerts-2
        step: alerts
        command: alerts count --json
        stderr: |
          made to fail by the test
        exit_code: 1
        concurrent: true
      - *services-2
      - *alerts-2
      - *services-2
      - *alerts-2
    expect:
      status: error

  - name: services fails
    generated: x8644e3d
    calls:
      - &services-3
        step: services
        command: services list --json
        stderr: |
          made to fail by the test
        exit_code: 1
        concurrent: true
      - *alerts
      - *services-3
      - *alerts
      - *services-3
      - *alerts
    expect:
      status: error

  - name: state fails
    generated: x353c93c
    calls:
      - *services
      - *alerts
      - *services-2
      - *alerts
      - step: state
        command: probe api
        env: {SERVICE: api}
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: page fails
    generated: x582b243
    calls:
      - *services
      - *alerts
      - *services-2
      - *alerts
      - *state
      - *state-2
      - step: page
        command: page --new
        stdin: '["search"]'
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: services is empty
    generated: x518e3b5
    calls:
      - *services
      - *alerts
      - step: services
        command: services list --json
        json: []
        concurrent: true
      - *alerts
    expect:
      status: ok
      output: []

  - name: alerts gives open = 1
    generated: xa8df1fa
    calls:
      - *services
      - &alerts-3
        step: alerts
        command: alerts count --json
        json: {open: 1}
        concurrent: true
      - *services-2
      - *alerts-3
      - *state
      - *state-2
      - step: remind
        command: page --remind
        json: {paged: true}
      - *page
    expect:
      status: ok
      output:
        - {paged: true}

  - name: services gives json.1 = ""
    generated: xa66f9bb
    calls:
      - *services
      - *alerts
      - step: services
        command: services list --json
        json:
          - api
          - ""
        concurrent: true
      - *alerts
      - *state
      - step: state
        command: probe ''
        env:
          SERVICE: ""
        json: {up: true}
    expect:
      status: ok
      output: []

  - name: alerts gives open = 1, remind fails
    generated: x123e30b
    calls:
      - *services
      - *alerts-3
      - *services-2
      - *alerts-3
      - *state
      - *state-2
      - step: remind
        command: page --remind
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error
