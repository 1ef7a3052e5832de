# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 3
workflow: digest.lobster
shared:
  - name: default
    generated: x5151b51
    clock: '2026-03-04T00:10:00+01:00'
    calls:
      send:
        command: digest send --at __ANY__
        stdin: |
          Wednesday 2026-03-04
        stdout: |
          sent

scenarios:
  - name: straight through
    generated: xdb58b8a
    uses: default
    calls: [send]
    expect:
      status: ok
      output:
        - |
          sent

  - name: send fails
    generated: xecf93b6
    uses: default
    calls: [send fails]
    expect: {status: error}
