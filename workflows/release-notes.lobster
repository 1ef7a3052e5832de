# Exported by lobster-nb (format 1, checksum d2b125a2e598). Edit the cell, not this file.
# Tested by release-notes.scenarios.yaml.
name: release-notes
args:
  repo: {default: build/demo}
  since: {default: v1.0}
  version: {default: v1.1}
steps:
  - id: changes
    run: git -C "$LOBSTER_ARG_REPO" log --reverse --format='- %s' "$LOBSTER_ARG_SINCE..HEAD"
  - id: review
    approval: Tag this release?
    stdin: $changes.stdout
    pipeline: head  # makes the text an item, so that OpenClaw shows it
  - id: tag
    run: git -C "$LOBSTER_ARG_REPO" tag "$LOBSTER_ARG_VERSION"
    when: $review.approved
  - id: notes
    run: echo "# $LOBSTER_ARG_VERSION"; cat
    stdin: $changes.stdout
