# The cases that test this workflow, with `lobster-nb test` or pytest. Edit them freely.
# What each case does is kept in the snapshot beside this file.
version: 5
workflow: health-check.lobster
cases:
  - name: default
    replies:
      - step: services
        command: services list --json
        stderr: timeout
        exit_code: 1
      - step: services
        command: services list --json
        json: [api, search]
      - step: alerts
        command: alerts count
        json: {open: 0}
      - step: state
        command: probe api
        json: {up: true}
      - step: state
        command: probe search
        json: {up: false}
      - step: state
        command: probe ''
        json: {up: true}
      - command: page
        json: {paged: true}
