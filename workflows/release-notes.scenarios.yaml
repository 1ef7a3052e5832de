# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 2
workflow: release-notes.lobster
scenarios:
  - name: approve review
    generated: x49b2739
    answers:
      - gate: review
        prompt: Tag this release?
        shows: &items
          items:
            - |
              - Add a dark theme
              - Fix the user's export
        answer: approve
    calls:
      - &changes
        step: changes
        command: git -C build/demo log --reverse '--format=- %s' v1.0..HEAD
        stdout: |
          - Add a dark theme
          - Fix the user's export
      - &tag
        step: tag
        command: git -C build/demo tag v1.1
      - step: notes
        shell: echo "# $LOBSTER_ARG_VERSION"; cat
        env: {LOBSTER_ARG_VERSION: v1.1}
        stdin: |
          - Add a dark theme
          - Fix the user's export
        stdout: |
          # v1.1
          - Add a dark theme
          - Fix the user's export
    expect:
      status: ok
      output:
        - |
          # v1.1
          - Add a dark theme
          - Fix the user's export

  - name: reject review
    generated: x2e383fb
    answers:
      - gate: review
        prompt: Tag this release?
        shows: *items
        answer: reject
    calls:
      - *changes
    expect:
      status: cancelled

  - name: changes fails
    generated: x712ab80
    calls:
      - step: changes
        command: git -C build/demo log --reverse '--format=- %s' v1.0..HEAD
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: approve review, tag fails
    generated: x38864ae
    answers:
      - gate: review
        prompt: Tag this release?
        shows: *items
        answer: approve
    calls:
      - *changes
      - step: tag
        command: git -C build/demo tag v1.1
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: approve review, notes fails
    generated: xeee87aa
    answers:
      - gate: review
        prompt: Tag this release?
        shows: *items
        answer: approve
    calls:
      - *changes
      - *tag
      - step: notes
        shell: echo "# $LOBSTER_ARG_VERSION"; cat
        env: {LOBSTER_ARG_VERSION: v1.1}
        stdin: |
          - Add a dark theme
          - Fix the user's export
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error
