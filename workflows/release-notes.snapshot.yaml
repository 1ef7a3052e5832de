# Written by lobster-nb from the workflow and its cases. Do not edit it.
# After a change that you meant, or a merge conflict, run `lobster-nb test --update`.
version: 1
cases:
  - name: default
    events:
      changes:
        step: changes
        command: git -C build/demo log --reverse '--format=- %s' v1.0..HEAD
      review:
        gate: review
        prompt: Tag this release?
        items:
          - |
            - Add a dark theme
            - Fix the user's export
      tag:
        step: tag
        command: git -C build/demo tag v1.1
      notes:
        step: notes
        shell: echo "# $LOBSTER_ARG_VERSION"; cat
        env: {LOBSTER_ARG_VERSION: v1.1}
        stdin: |
          - Add a dark theme
          - Fix the user's export
    paths:
      - name: approve review
        answers: {review: approve}
        does: [changes, review, tag, notes]
        ends:
          status: ok
          output:
            - |
              # v1.1
              - Add a dark theme
              - Fix the user's export
      - name: reject review
        answers: {review: reject}
        does: [changes, review]
        ends: {status: cancelled}
      - name: changes fails
        fails:
          - {step: changes, call: git}
        does: [changes]
        ends: {status: error, step: changes}
      - name: approve review, tag fails
        answers: {review: approve}
        fails:
          - {step: tag, call: git}
        does: [changes, review, tag]
        ends: {status: error, step: tag}
      - name: approve review, notes fails
        answers: {review: approve}
        fails:
          - {step: notes, call: sh}
        does: [changes, review, tag, notes]
        ends: {status: error, step: notes}
