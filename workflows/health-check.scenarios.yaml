# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 4
workflow: health-check.lobster
shared:
  - name: default
    generated: x5d6afa8
    calls:
      services:
        command: services list --json
        stderr: timeout
        exit_code: 1
        concurrent: true
      alerts:
        command: alerts count --json
        json: {open: 0}
        concurrent: true
      services-2:
        like: services
        json: [api, search]
      state:
        command: probe api
        env: {SERVICE: api}
        json: {up: true}
      state-2:
        step: state
        command: probe search
        env: {SERVICE: search}
        json: {up: false}
      page:
        command: page --new
        stdin: '["search"]'
        json: {paged: true}
      alerts-2:
        like: alerts
        json: {open: 1}
      remind:
        command: page --remind
        json: {paged: true}
      state-3:
        step: state
        command: probe ''
        env:
          SERVICE: ""
        json: {up: true}
    results:
      output-1:
        - {paged: true}

scenarios:
  - name: straight through
    generated: xaa28f9e
    uses: default
    calls: [services, alerts, services-2, alerts, state, state-2, page]
    expect: {status: ok, output: output-1}

  - name: alerts fails
    generated: x90c2719
    uses: default
    calls: [services, alerts fails, services-2, alerts fails, services-2, alerts fails]
    expect: {status: error, step: alerts}

  - name: services fails
    generated: xc9be502
    uses: default
    calls: [services fails, alerts, services fails, alerts, services fails, alerts]
    expect: {status: error, step: services}

  - name: state fails
    generated: x76d3ce0
    uses: default
    calls: [services, alerts, services-2, alerts, state fails]
    expect: {status: error, step: state}

  - name: page fails
    generated: xef950fe
    uses: default
    calls: [services, alerts, services-2, alerts, state, state-2, page fails]
    expect: {status: error, step: page}

  - name: services is empty
    generated: xf84785d
    uses: default
    calls:
      - services
      - alerts
      - like: services
        json: []
      - alerts
    expect:
      status: ok
      output: []

  - name: alerts gives open = 1
    generated: x83701dd
    uses: default
    calls: [services, alerts-2, services-2, alerts-2, state, state-2, remind, page]
    expect: {status: ok, output: output-1}

  - name: services gives json.1 = ""
    generated: xae4c650
    uses: default
    calls:
      - services
      - alerts
      - like: services
        json:
          - api
          - ""
      - alerts
      - state
      - state-3
    expect:
      status: ok
      output: []

  - name: alerts gives open = 1, remind fails
    generated: xe5b6371
    uses: default
    calls: [services, alerts-2, services-2, alerts-2, state, state-2, remind fails]
    expect: {status: error, step: remind}
