name: backup
args:
  folder:
    default: notes
steps:
  - id: measure
    command: bash scripts/measure.sh ${folder}
  - id: archive
    command: bash scripts/archive.sh ${folder}
    stdin: $measure.stdout
