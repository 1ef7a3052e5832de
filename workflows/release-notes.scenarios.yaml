# The cases that test this workflow, with `lobster-nb test` or pytest. Edit them freely.
# What each case does is kept in the snapshot beside this file.
version: 5
workflow: release-notes.lobster
cases:
  - name: default
    replies:
      - step: changes
        command: git -C build/demo log --reverse '--format=- %s' v1.0..HEAD
        stdout: |
          - Add a dark theme
          - Fix the user's export
      - step: tag
        command: git -C build/demo tag v1.1
      - step: notes
        shell: echo "# $LOBSTER_ARG_VERSION"; cat
        stdout: |
          # v1.1
          - Add a dark theme
          - Fix the user's export
