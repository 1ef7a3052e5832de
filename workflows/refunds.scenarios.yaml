# The cases that test this workflow, with `lobster-nb test` or pytest. Edit them freely.
# What each case does is kept in the snapshot beside this file.
version: 5
workflow: refunds.lobster
cases:
  - name: default
    guards:
      command refunds pay: true
    replies:
      - step: stage1
        command: refunds list
        json:
          - {order: 1042, amount: 30}
      - step: stage4
        command: refunds pay
        json: {paid: 1}
