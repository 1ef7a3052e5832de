# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 2
workflow: storm-warning.lobster
scenarios:
  - name: straight through
    generated: x8095756
    calls:
      - &forecast
        step: forecast
        command: weather --json Oslo
        env:
          DAYS: '2'
        json:
          - {wind: 4, summary: Calm}
          - {wind: 27, summary: It's a gale}
      - step: warn
        command: notify 'It'"'"'s a gale'
        env:
          DAYS: '2'
          FORECAST_1_SUMMARY: It's a gale
        json: {sent: true}
    expect:
      status: ok
      output:
        - {sent: true}

  - name: forecast fails
    generated: xd1f14ab
    calls:
      - step: forecast
        command: weather --json Oslo
        env:
          DAYS: '2'
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: warn fails
    generated: x46d3e19
    calls:
      - *forecast
      - step: warn
        command: notify 'It'"'"'s a gale'
        env:
          DAYS: '2'
          FORECAST_1_SUMMARY: It's a gale
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: forecast gives json.1.wind = 20
    generated: x78b7817
    calls:
      - step: forecast
        command: weather --json Oslo
        env:
          DAYS: '2'
        json:
          - {wind: 4, summary: Calm}
          - {wind: 20, summary: It's a gale}
    expect:
      status: ok
      output:
        - |
          calm
