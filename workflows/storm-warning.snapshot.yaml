# Written by lobster-nb from the workflow and its cases. Do not edit it.
# After a change that you meant, or a merge conflict, run `lobster-nb test --update`.
version: 1
cases:
  - name: default
    events:
      forecast:
        step: forecast
        command: weather --json Oslo
        env:
          DAYS: '2'
      warn:
        step: warn
        command: notify 'It'"'"'s a gale'
        env:
          DAYS: '2'
          FORECAST_1_SUMMARY: It's a gale
    paths:
      - name: straight through
        does: [forecast, warn]
        ends:
          status: ok
          output:
            - {sent: true}
      - name: forecast fails
        fails:
          - {step: forecast, call: weather}
        does: [forecast]
        ends: {status: error, step: forecast}
      - name: warn fails
        fails:
          - {step: warn, call: notify}
        does: [forecast, warn]
        ends: {status: error, step: warn}
      - name: forecast gives json.1.wind = 20
        gives:
          - step: forecast
            call: weather
            values:
              - at: [1, wind]
                value: 20
        does: [forecast]
        ends:
          status: ok
          output:
            - |
              calm
      - name: forecast gives json.1.wind = 21
        gives:
          - step: forecast
            call: weather
            values:
              - at: [1, wind]
                value: 21
        does: [forecast, warn]
        ends:
          status: ok
          output:
            - {sent: true}
