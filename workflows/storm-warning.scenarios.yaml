# The cases that test this workflow, with `lobster-nb test` or pytest. Edit them freely.
# What each case does is kept in the snapshot beside this file.
version: 5
workflow: storm-warning.lobster
cases:
  - name: default
    replies:
      - step: forecast
        command: weather
        json:
          - {wind: 4, summary: Calm}
          - {wind: 27, summary: It's a gale}
      - step: warn
        command: notify
        json: {sent: true}
