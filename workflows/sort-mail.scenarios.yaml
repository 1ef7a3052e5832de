# The cases that test this workflow, with `lobster-nb test` or pytest. Edit them freely.
# What each case does is kept in the snapshot beside this file.
version: 5
workflow: sort-mail.lobster
cases:
  - name: default
    guards:
      command mailbox archive: true
    replies:
      - step: fetch
        command: mailbox unread
        json:
          - {id: 1, subject: You have won a cruise}
          - {id: 2, subject: 服务器磁盘已满}
          - {id: 3, subject: You have won again}
      - step: label
        tool: llm-task
        action: json
        answer:
          - {id: 1, subject: You have won a cruise, label: spam}
          - {id: 2, subject: 服务器磁盘已满, label: keep}
          - {id: 3, subject: You have won again, label: spam}
      - step: archive
        command: mailbox archive
        json: {archived: 2}
