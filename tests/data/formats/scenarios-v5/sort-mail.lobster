# Exported by lobster-nb (format 1, checksum f67812a2553e). Edit the cell, not this file.
# Tested by sort-mail.scenarios.yaml.
name: sort-mail
steps:
  - id: fetch
    run: mailbox unread --json
  - id: label
    stdin: $fetch.stdout
    pipeline: >-
      openclaw.invoke --tool llm-task --action json --each --item-key input
      --args-json '{"prompt":"Return each mail with a label, either spam or keep.","schema":{"type":"array","items":{"required":["id","label"],"properties":{"label":{"enum":["spam","keep"]}}}}}'
      | map --unwrap details
      | map --unwrap json
  - id: spam
    pipeline: where label=spam | json
    stdin: $label.json
  - id: review
    approval: Archive this spam?
    stdin: $spam.json
  - id: archive
    run: mailbox archive --json
    stdin: $spam.json
    when: $review.approved
