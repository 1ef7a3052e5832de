# Exported by lobster-nb (format 1, checksum e867dfc947d5). Edit the cell, not this file.
# Tested by health-check.scenarios.yaml.
name: health-check
steps:
  - id: gather
    retry: {max: 3, delay_ms: 200}
    parallel:
      branches:
        - {id: services, run: services list --json}
        - {id: alerts, run: alerts count --json}
  - id: probes
    for_each: $services.json
    steps:
      - id: state
        env: {SERVICE: $item.json}
        run: probe "$SERVICE"
  - id: down
    pipeline: where state.up=false | map --unwrap item | json
    stdin: $probes.json
  - id: remind
    run: page --remind
    when: $alerts.json.open > 0
  - id: page
    run: page --new
    stdin: $down.json
    when: $down.json.0
