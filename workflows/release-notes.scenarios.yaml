# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 4
workflow: release-notes.lobster
shared:
  - name: default
    generated: x99e7a7e
    gates:
      review:
        prompt: Tag this release?
        shows:
          items:
            - |
              - Add a dark theme
              - Fix the user's export
    calls:
      changes:
        command: git -C build/demo log --reverse '--format=- %s' v1.0..HEAD
        stdout: |
          - Add a dark theme
          - Fix the user's export
      tag:
        command: git -C build/demo tag v1.1
      notes:
        shell: echo "# $LOBSTER_ARG_VERSION"; cat
        env: {LOBSTER_ARG_VERSION: v1.1}
        stdin: |
          - Add a dark theme
          - Fix the user's export
        stdout: |
          # v1.1
          - Add a dark theme
          - Fix the user's export

scenarios:
  - name: approve review
    generated: x5580ee0
    uses: default
    answers: [approve review]
    calls: [changes, tag, notes]
    expect:
      status: ok
      output:
        - |
          # v1.1
          - Add a dark theme
          - Fix the user's export

  - name: reject review
    generated: x7771d62
    uses: default
    answers: [reject review]
    calls: [changes]
    expect: {status: cancelled}

  - name: changes fails
    generated: x6ec2fc2
    uses: default
    calls: [changes fails]
    expect: {status: error, step: changes}

  - name: approve review, tag fails
    generated: x099d3bc
    uses: default
    answers: [approve review]
    calls: [changes, tag fails]
    expect: {status: error, step: tag}

  - name: approve review, notes fails
    generated: x1c30f79
    uses: default
    answers: [approve review]
    calls: [changes, tag, notes fails]
    expect: {status: error, step: notes}
