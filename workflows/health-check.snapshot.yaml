# Written by lobster-nb from the workflow and its cases. Do not edit it.
# After a change that you meant, or a merge conflict, run `lobster-nb test --update`.
version: 1
cases:
  - name: default
    events:
      services:
        step: services
        command: services list --json
        concurrent: true
      alerts:
        step: alerts
        command: alerts count --json
        concurrent: true
      state:
        step: state
        command: probe api
        env: {SERVICE: api}
      state-2:
        step: state
        command: probe search
        env: {SERVICE: search}
      page:
        step: page
        command: page --new
        stdin: '["search"]'
      remind:
        step: remind
        command: page --remind
      state-3:
        step: state
        command: probe ''
        env:
          SERVICE: ""
    paths:
      - name: straight through
        does: [services, alerts, services, alerts, state, state-2, page]
        ends:
          status: ok
          output:
            - {paged: true}
      - name: alerts fails
        fails:
          - {step: gather/alerts, call: alerts}
        does: [services, alerts, services, alerts, services, alerts]
        ends: {status: error, step: alerts}
      - name: services fails
        fails:
          - {step: gather/services, call: services}
        does: [services, alerts, services, alerts, services, alerts]
        ends: {status: error, step: services}
      - name: state fails
        fails:
          - {step: probes/state, call: probe}
        does: [services, alerts, services, alerts, state]
        ends: {status: error, step: state}
      - name: page fails
        fails:
          - {step: page, call: page}
        does: [services, alerts, services, alerts, state, state-2, page]
        ends: {status: error, step: page}
      - name: services is empty
        gives:
          - step: gather/services
            call: services
            values:
              - at: []
                value: []
        does: [services, alerts, services, alerts]
        ends:
          status: ok
          output: []
      - name: alerts gives open = 1
        gives:
          - step: gather/alerts
            call: alerts
            values:
              - at: [open]
                value: 1
        does: [services, alerts, services, alerts, state, state-2, remind, page]
        ends:
          status: ok
          output:
            - {paged: true}
      - name: services gives json.1 = ""
        gives:
          - step: gather/services
            call: services
            values:
              - at: [1]
                value: ""
        does: [services, alerts, services, alerts, state, state-3]
        ends:
          status: ok
          output: []
      - name: alerts gives open = 1, remind fails
        fails:
          - {step: remind, call: page}
        gives:
          - step: gather/alerts
            call: alerts
            values:
              - at: [open]
                value: 1
        does: [services, alerts, services, alerts, state, state-2, remind]
        ends: {status: error, step: remind}
