# Exported by lobster-nb (format 1, checksum b936980993be). Edit the cell, not this file.
# Tested by triage.scenarios.yaml.
steps:
  - {id: tickets, run: tickets list}
  - id: each
    for_each: $tickets.json
    steps:
      - id: ask_input_items
        stdin: $item.json
        pipeline: exec --stdin json cat
      - id: ask
        stdin: "$ask_input_items.stdout\n$item.json"
        pipeline: >-
          exec --json --stdin raw --shell 'read -r items; case $items in "$(cat)") printf "[%s]" "$items";; "[]") echo "[null]";; *) printf %s "$items";; esac'
          | openclaw.invoke --tool llm-task --action json --each --item-key input
          --args-json '{"prompt":"Label it urgent if something went down."}'
          | map --unwrap details
          | map --unwrap json
      - {id: page, run: pager send, stdin: $item.json, when: $ask.json.label == "urgent"}
