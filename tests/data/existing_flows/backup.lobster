name: backup
args:
  folder:
    default: notes
steps:
  - id: measure
    command: bash scripts/measure.sh "$LOBSTER_ARG_FOLDER"
  - id: archive
    command: bash scripts/archive.sh "$LOBSTER_ARG_FOLDER"
    stdin: $measure.stdout
