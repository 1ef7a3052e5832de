# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 2
workflow: sort-mail.lobster
scenarios:
  - name: approve review
    generated: x0520b58
    answers:
      - gate: review
        prompt: Archive this spam?
        shows: &items
          items:
            - {id: 1, subject: You have won a cruise, label: spam}
            - {id: 3, subject: You have won again, label: spam}
        answer: approve
    calls:
      - &fetch
        step: fetch
        command: mailbox unread --json
        json:
          - {id: 1, subject: You have won a cruise}
          - {id: 2, subject: 服务器磁盘已满}
          - {id: 3, subject: You have won again}
      - &label
        step: label
        tool: llm-task
        action: json
        args:
          prompt: Return each mail with a label, either spam or keep.
          schema:
            type: array
            items:
              required: [id, label]
              properties:
                label:
                  enum: [spam, keep]
          input: |
            [{"id":1,"subject":"You have won a cruise"},{"id":2,"subject":"服务器磁盘已满"},{"id":3,"subject":"You have won again"}]
        answer:
          - {id: 1, subject: You have won a cruise, label: spam}
          - {id: 2, subject: 服务器磁盘已满, label: keep}
          - {id: 3, subject: You have won again, label: spam}
      - step: archive
        command: mailbox archive --json
        stdin: '[{"id":1,"subject":"You have won a cruise","label":"spam"},{"id":3,"subject":"You have won again","label":"spam"}]'
        json: {archived: 2}
        guarded: true
    expect:
      status: ok
      output:
        - {archived: 2}

  - name: reject review
    generated: x21766f0
    answers:
      - gate: review
        prompt: Archive this spam?
        shows: *items
        answer: reject
    calls:
      - *fetch
      - *label
    expect:
      status: cancelled

  - name: fetch fails
    generated: x6f93f7e
    calls:
      - step: fetch
        command: mailbox unread --json
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: label fails
    generated: x04ecc97
    calls:
      - *fetch
      - step: label
        tool: llm-task
        action: json
        args:
          prompt: Return each mail with a label, either spam or keep.
          schema:
            type: array
            items:
              required: [id, label]
              properties:
                label:
                  enum: [spam, keep]
          input: |
            [{"id":1,"subject":"You have won a cruise"},{"id":2,"subject":"服务器磁盘已满"},{"id":3,"subject":"You have won again"}]
        stderr: |
          made to fail by the test
        exit_code: 1
    expect:
      status: error

  - name: approve review, archive fails
    generated: x2a5eef7
    answers:
      - gate: review
        prompt: Archive this spam?
        shows: *items
        answer: approve
    calls:
      - *fetch
      - *label
      - step: archive
        command: mailbox archive --json
        stdin: '[{"id":1,"subject":"You have won a cruise","label":"spam"},{"id":3,"subject":"You have won again","label":"spam"}]'
        stderr: |
          made to fail by the test
        exit_code: 1
        guarded: true
    expect:
      status: error

  - name: label gives json.0.label = "keep", approve review
    generated: x043dd60
    answers:
      - gate: review
        prompt: Archive this spam?
        shows:
          items:
            - {id: 3, subject: You have won again, label: spam}
        answer: approve
    calls:
      - *fetch
      - step: label
        tool: llm-task
        action: json
        args:
          prompt: Return each mail with a label, either spam or keep.
          schema:
            type: array
            items:
              required: [id, label]
              properties:
                label:
                  enum: [spam, keep]
          input: |
            [{"id":1,"subject":"You have won a cruise"},{"id":2,"subject":"服务器磁盘已满"},{"id":3,"subject":"You have won again"}]
        answer:
          - {id: 1, subject: You have won a cruise, label: keep}
          - {id: 2, subject: 服务器磁盘已满, label: keep}
          - {id: 3, subject: You have won again, label: spam}
      - step: archive
        command: mailbox archive --json
        stdin: '[{"id":3,"subject":"You have won again","label":"spam"}]'
        json: {archived: 2}
        guarded: true
    expect:
      status: ok
      output:
        - {archived: 2}
