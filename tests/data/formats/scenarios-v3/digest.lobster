# Exported by lobster-nb (format 1, checksum 70c1e1f904bd). Edit the cell, not this file.
# Tested by digest.scenarios.yaml.
name: digest
steps:
  - {id: day, run: "date '+%A %F'"}
  - {id: send, run: "digest send --at $(date +%s)", stdin: $day.stdout}
