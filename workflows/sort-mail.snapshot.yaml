# Written by lobster-nb from the workflow and its cases. Do not edit it.
# After a change that you meant, or a merge conflict, run `lobster-nb test --update`.
version: 1
cases:
  - name: default
    events:
      fetch:
        step: fetch
        command: mailbox unread --json
      label:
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
      review:
        gate: review
        prompt: Archive this spam?
        items:
          - {id: 1, subject: You have won a cruise, label: spam}
          - {id: 3, subject: You have won again, label: spam}
      archive:
        step: archive
        command: mailbox archive --json
        stdin: '[{"id":1,"label":"spam","subject":"You have won a cruise"},{"id":3,"label":"spam","subject":"You have won again"}]'
      review-2:
        gate: review
        prompt: Archive this spam?
        items:
          - {id: 3, subject: You have won again, label: spam}
      archive-2:
        step: archive
        command: mailbox archive --json
        stdin: '[{"id":3,"label":"spam","subject":"You have won again"}]'
      review-3:
        gate: review
        prompt: Archive this spam?
        preview: '[]'
      archive-3:
        step: archive
        command: mailbox archive --json
        stdin: '[]'
      review-4:
        gate: review
        prompt: Archive this spam?
        items:
          - id: 1
            subject: ""
            label: spam
          - id: 3
            subject: ""
            label: spam
      archive-4:
        step: archive
        command: mailbox archive --json
        stdin: '[{"id":1,"label":"spam","subject":""},{"id":3,"label":"spam","subject":""}]'
      review-5:
        gate: review
        prompt: Archive this spam?
        items:
          - {id: 1, label: spam}
          - {id: 3, label: spam}
      archive-5:
        step: archive
        command: mailbox archive --json
        stdin: '[{"id":1,"label":"spam"},{"id":3,"label":"spam"}]'
      review-6:
        gate: review
        prompt: Archive this spam?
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
      archive-6:
        step: archive
        command: mailbox archive --json
        stdin: '[{"id":1,"label":"spam","subject":"it''s \"odd\"\nand has two lines"},{"id":3,"label":"spam","subject":"it''s \"odd\"\nand has two lines"}]'
    paths:
      - name: approve review
        answers: {review: approve}
        does: [fetch, label, review, archive]
        ends:
          status: ok
          output:
            - {archived: 2}
      - name: reject review
        answers: {review: reject}
        does: [fetch, label, review]
        ends: {status: cancelled}
      - name: fetch fails
        fails:
          - {step: fetch, call: mailbox}
        does: [fetch]
        ends: {status: error, step: fetch}
      - name: label fails
        fails:
          - {step: label, call: llm-task json}
        does: [fetch, label]
        ends: {status: error, step: label}
      - name: approve review, archive fails
        answers: {review: approve}
        fails:
          - {step: archive, call: mailbox}
        does: [fetch, label, review, archive]
        ends: {status: error, step: archive}
      - name: label gives json.0.label = "keep", approve review
        answers: {review: approve}
        gives:
          - step: label
            call: llm-task json
            values:
              - at: [0, label]
                value: keep
        does: [fetch, label, review-2, archive-2]
        ends:
          status: ok
          output:
            - {archived: 2}
      - name: label is empty, approve review
        answers: {review: approve}
        gives:
          - step: label
            call: llm-task json
            values:
              - at: []
                value: []
        does: [fetch, label, review-3, archive-3]
        ends:
          status: ok
          output:
            - {archived: 2}
      - name: label gives empty texts, approve review
        answers: {review: approve}
        gives:
          - step: label
            call: llm-task json
            values:
              - at: [0, subject]
                value: ""
              - at: [2, subject]
                value: ""
        does: [fetch, label, review-4, archive-4]
        ends:
          status: ok
          output:
            - {archived: 2}
      - name: label gives no optional fields, approve review
        answers: {review: approve}
        gives:
          - step: label
            call: llm-task json
            values:
              - at: [0]
                value: {id: 1, label: spam}
              - at: [2]
                value: {id: 3, label: spam}
        does: [fetch, label, review-5, archive-5]
        ends:
          status: ok
          output:
            - {archived: 2}
      - name: label gives a quote and a line break, approve review
        answers: {review: approve}
        gives:
          - step: label
            call: llm-task json
            values:
              - at: [0, subject]
                value: |-
                  it's "odd"
                  and has two lines
              - at: [2, subject]
                value: |-
                  it's "odd"
                  and has two lines
        does: [fetch, label, review-6, archive-6]
        ends:
          status: ok
          output:
            - {archived: 2}
