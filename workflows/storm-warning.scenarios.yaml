# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 4
workflow: storm-warning.lobster
shared:
  - name: default
    generated: xa662c08
    calls:
      forecast:
        command: weather --json Oslo
        env:
          DAYS: '2'
        json:
          - {wind: 4, summary: Calm}
          - {wind: 27, summary: It's a gale}
      warn:
        command: notify 'It'"'"'s a gale'
        env:
          DAYS: '2'
          FORECAST_1_SUMMARY: It's a gale
        json: {sent: true}

scenarios:
  - name: straight through
    generated: xb4a5b89
    uses: default
    calls: [forecast, warn]
    expect:
      status: ok
      output:
        - {sent: true}

  - name: forecast fails
    generated: xaa834bf
    uses: default
    calls: [forecast fails]
    expect: {status: error, step: forecast}

  - name: warn fails
    generated: xb68b779
    uses: default
    calls: [forecast, warn fails]
    expect: {status: error, step: warn}

  - name: forecast gives json.1.wind = 20
    generated: xcbf9919
    uses: default
    calls:
      - like: forecast
        json:
          - {wind: 4, summary: Calm}
          - {wind: 20, summary: It's a gale}
    expect:
      status: ok
      output:
        - |
          calm
