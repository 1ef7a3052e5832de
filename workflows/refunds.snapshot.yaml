# Written by lobster-nb from the workflow and its cases. Do not edit it.
# After a change that you meant, or a merge conflict, run `lobster-nb test --update`.
version: 1
cases:
  - name: default
    events:
      part1:
        step: part1
        command: refunds list --json
      gate1:
        gate: gate1
        prompt: Pay these refunds?
        items:
          - {order: 1042, amount: 30}
      part2:
        step: part2
        command: refunds pay --json
        stdin: '[{"amount":30,"order":1042}]'
    paths:
      - name: approve gate1
        answers: {gate1: approve}
        does: [part1, gate1, part2]
        ends:
          status: ok
          output:
            - {paid: 1}
      - name: reject gate1
        answers: {gate1: reject}
        does: [part1, gate1]
        ends: {status: cancelled}
      - name: part1 fails
        fails:
          - {step: part1, call: refunds}
        does: [part1]
        ends: {status: error, step: part1}
      - name: approve gate1, part2 fails
        answers: {gate1: approve}
        fails:
          - {step: part2, call: refunds}
        does: [part1, gate1, part2]
        ends: {status: error, step: part2}
