# Exported by lobster-nb (format 1, checksum a52a80d89776). Edit the cell, not this file.
# Tested by storm-warning.scenarios.yaml.
name: storm-warning
args:
  city: {default: "Oslo"}
env:
  DAYS: "2"
steps:
  # Tomorrow is the second entry.
  - id: forecast
    run: weather --json "$LOBSTER_ARG_CITY"
    timeout_ms: 5000
  - id: warn
    env:
      FORECAST_1_SUMMARY: $forecast.json.1.summary
    run: notify "$FORECAST_1_SUMMARY"
    when: $forecast.json.1.wind > 20
  - id: calm
    run: echo calm
    when: $warn.skipped
