# Written by lobster-nb from the workflow and its cases. Do not edit it.
# After a change that you meant, or a merge conflict, run `lobster-nb test --update`.
version: 1
cases:
  - name: default
    events:
      tickets:
        step: tickets
        command: tickets list
      ask:
        step: ask
        tool: llm-task
        action: json
        args: {prompt: Label it urgent if something went down., input: The site is down}
      page:
        step: page
        command: pager send
        stdin: The site is down
      ask-2:
        step: ask
        tool: llm-task
        action: json
        args: {prompt: Label it urgent if something went down., input: Our payments fail}
      ask-3:
        step: ask
        tool: llm-task
        action: json
        args: {prompt: Label it urgent if something went down., input: A typo in the menu}
      ask-4:
        step: ask
        tool: llm-task
        action: json
        args: {prompt: Label it urgent if something went down., input: Refund the late payments fee}
      page-2:
        step: page
        command: pager send
        stdin: Refund the late payments fee
    paths:
      - name: straight through
        does: [tickets, ask, page, ask-2, ask-3, ask-4]
        ends:
          status: ok
          output:
            - item: The site is down
              index: 0
              ask_input_items: '["The site is down"]'
              ask: {label: urgent}
              page: ""
            - item: Our payments fail
              index: 1
              ask_input_items: '["Our payments fail"]'
              ask: {label: normal}
            - item: A typo in the menu
              index: 2
              ask_input_items: '["A typo in the menu"]'
              ask: {label: normal}
            - item: Refund the late payments fee
              index: 3
              ask_input_items: '["Refund the late payments fee"]'
              ask: {label: normal}
      - name: tickets fails
        fails:
          - {step: tickets, call: tickets}
        does: [tickets]
        ends: {status: error, step: tickets}
      - name: ask fails
        fails:
          - {step: each/ask, call: llm-task json}
        does: [tickets, ask]
        ends: {status: error, step: ask}
      - name: page fails
        fails:
          - {step: each/page, call: pager}
        does: [tickets, ask, page]
        ends: {status: error, step: page}
      - name: tickets is empty
        gives:
          - step: tickets
            call: tickets
            values:
              - at: []
                value: []
        does: [tickets]
        ends:
          status: ok
          output: []
      - name: ask (call 4) gives label = "urgent"
        gives:
          - step: each/ask
            call: llm-task json
            number: 4
            values:
              - at: [label]
                value: urgent
        does: [tickets, ask, page, ask-2, ask-3, ask-4, page-2]
        ends:
          status: ok
          output:
            - item: The site is down
              index: 0
              ask_input_items: '["The site is down"]'
              ask: {label: urgent}
              page: ""
            - item: Our payments fail
              index: 1
              ask_input_items: '["Our payments fail"]'
              ask: {label: normal}
            - item: A typo in the menu
              index: 2
              ask_input_items: '["A typo in the menu"]'
              ask: {label: normal}
            - item: Refund the late payments fee
              index: 3
              ask_input_items: '["Refund the late payments fee"]'
              ask: {label: urgent}
              page: ""
