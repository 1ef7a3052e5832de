# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 4
workflow: sort-mail.lobster
shared:
  - name: default
    generated: xd3d911c
    guards:
      command mailbox archive: true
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
      review-3:
        like: review
        shows: {preview: '[]'}
      review-4:
        like: review
        shows:
          items:
            - id: 1
              subject: ""
              label: spam
            - id: 3
              subject: ""
              label: spam
      review-5:
        like: review
        shows:
          items:
            - {id: 1, label: spam}
            - {id: 3, label: spam}
      review-6:
        like: review
        shows:
          items:
            - id: 1
              subject: |-
                it's "odd"
                and has two lines
              label: spam
            - id: 3
              subject: |-
                it's "odd"
                and has two lines
              label: spam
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
    generated: xbc785a1
    uses: default
    calls: [fetch fails]
    expect: {status: error, step: fetch}

  - name: label fails
    generated: x4bb65aa
    uses: default
    calls: [fetch, label fails]
    expect: {status: error, step: label}

  - name: approve review, archive fails
    generated: x8e02fd5
    uses: default
    answers: [approve review]
    calls: [fetch, label, archive fails]
    expect: {status: error, step: archive}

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

  - name: label is empty, approve review
    generated: x92746ad
    uses: default
    answers: [approve review-3]
    calls:
      - fetch
      - like: label
        answer: []
      - like: archive
        stdin: '[]'
    expect: {status: ok, output: output-1}

  - name: label gives empty texts, approve review
    generated: xf912548
    uses: default
    answers: [approve review-4]
    calls:
      - fetch
      - like: label
        answer:
          - id: 1
            subject: ""
            label: spam
          - {id: 2, subject: 服务器磁盘已满, label: keep}
          - id: 3
            subject: ""
            label: spam
      - like: archive
        stdin: '[{"id":1,"subject":"","label":"spam"},{"id":3,"subject":"","label":"spam"}]'
    expect: {status: ok, output: output-1}

  - name: label gives no optional fields, approve review
    generated: x9be2741
    uses: default
    answers: [approve review-5]
    calls:
      - fetch
      - like: label
        answer:
          - {id: 1, label: spam}
          - {id: 2, subject: 服务器磁盘已满, label: keep}
          - {id: 3, label: spam}
      - like: archive
        stdin: '[{"id":1,"label":"spam"},{"id":3,"label":"spam"}]'
    expect: {status: ok, output: output-1}

  - name: label gives a quote and a line break, approve review
    generated: x8685be0
    uses: default
    answers: [approve review-6]
    calls:
      - fetch
      - like: label
        answer:
          - id: 1
            subject: |-
              it's "odd"
              and has two lines
            label: spam
          - {id: 2, subject: 服务器磁盘已满, label: keep}
          - id: 3
            subject: |-
              it's "odd"
              and has two lines
            label: spam
      - like: archive
        stdin: '[{"id":1,"subject":"it''s \"odd\"\nand has two lines","label":"spam"},{"id":3,"subject":"it''s \"odd\"\nand has two lines","label":"spam"}]'
    expect: {status: ok, output: output-1}
