# The cases that test this workflow, with `lobster-nb test` or pytest. Edit them freely.
# What each case does is kept in the snapshot beside this file.
version: 5
workflow: triage.lobster
cases:
  - name: default
    replies:
      - step: tickets
        command: tickets list
        json: [The site is down, Our payments fail, A typo in the menu, Refund the late payments fee]
      - step: ask
        tool: llm-task
        action: json
        args: {prompt: Label it urgent if something went down., input: The site is down}
        json:
          details:
            json: {label: urgent}
        real: true
      - step: ask
        tool: llm-task
        action: json
        args: {prompt: Label it urgent if something went down., input: Our payments fail}
        json:
          details:
            json: {label: normal}
        real: true
      - step: ask
        tool: llm-task
        action: json
        args: {prompt: Label it urgent if something went down., input: A typo in the menu}
        json:
          details:
            json: {label: normal}
        real: true
      - step: ask
        tool: llm-task
        action: json
        args: {prompt: Label it urgent if something went down., input: Refund the late payments fee}
        json:
          details:
            json: {label: normal}
        real: true
      - step: page
        command: pager send
