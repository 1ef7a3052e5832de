name: upload
steps:
  - {id: send, run: "upload --keep $(mktemp -u) job-$$"}
  - {id: say, run: "echo [$$]"}
