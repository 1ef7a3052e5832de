name: release
steps:
  # A release that fails uses up its number.
  - id: bump  # lobster-nb: ignore work-lost-on-rerun
    run: ./scripts/bump.sh
  - id: review
    approval: Publish this version?
    stdin: $bump.json
  - id: publish
    run: |
      set -e
      git commit -qam "Release $VERSION"
      git tag -a "v$VERSION" -m "Release $VERSION"
      git push origin main "v$VERSION"
      git describe
      git log -1 --format=%s
    env: {VERSION: $bump.json.version}
    when: $review.approved
