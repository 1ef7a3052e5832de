# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 2
workflow: sort-mail.lobster
shared:
  - name: default
    generated: xa00e776
    gates:
      review:
        prompt: Archive this spam?
        shows:
          items:
            - {id: 1, subject: You have won a cruise, label: spam}
            - {id: 3, subject: You have won again, label: spam}
      review-2:
        like: review
        shows:
          items:
            - {id: 3, subject: You have won again, label: spam}
    calls:
      fetch:
        command: mailbox unread --json
        json:
          - {id: 1, subject: You have won a cruise}
          - {id: 2, subject: 服务器磁盘已满}
          - {id: 3, subject: You have won again}
      label:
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
      archive:
        command: mailbox archive --json
        stdin: '[{"id":1,"subject":"You have won a cruise","label":"spam"},{"id":3,"subject":"You have won again","label":"spam"}]'
        json: {archived: 2}
        guarded: true
    results:
      output-1:
        - {archived: 2}

scenarios:
  - name: approve review
    generated: xef6c1cd
    uses: default
    answers: [approve review]
    calls: [fetch, label, archive]
    expect: {status: ok, output: output-1}

  - name: reject review
    generated: x65e1ab5
    uses: default
    answers: [reject review]
    calls: [fetch, label]
    expect: {status: cancelled}

  - name: fetch fails
    generated: xd3d192c
    uses: default
    calls: [fetch fails]
    expect: {status: error}

  - name: label fails
    generated: x03b983b
    uses: default
    calls: [fetch, label fails]
    expect: {status: error}

  - name: approve review, archive fails
    generated: xe4785d2
    uses: default
    answers: [approve review]
    calls: [fetch, label, archive fails]
    expect: {status: error}

  - name: label gives json.0.label = "keep", approve review
    generated: x5544178
    uses: default
    answers: [approve review-2]
    calls:
      - fetch
      - like: label
        answer:
          - {id: 1, subject: You have won a cruise, label: keep}
          - {id: 2, subject: 服务器磁盘已满, label: keep}
          - {id: 3, subject: You have won again, label: spam}
      - like: archive
        stdin: '[{"id":3,"subject":"You have won again","label":"spam"}]'
    expect: {status: ok, output: output-1}
