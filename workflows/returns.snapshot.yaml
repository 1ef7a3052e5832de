# Written by lobster-nb from the workflow and its cases. Do not edit it.
# After a change that you meant, or a merge conflict, run `lobster-nb test --update`.
version: 1
cases:
  - name: default
    events:
      plan:
        step: plan
        http: GET https://api.shop.test/orders?state=returned
      plan plan.json:
        step: plan
        file: plan.json
        change: added
        text: '[{"id":7,"total":40}]'
      review:
        gate: review
        prompt: Refund these orders?
        items:
          - {id: 7, total: 40}
      pay:
        step: pay
        http: POST https://api.shop.test/refunds
        stdin: '{"id":7,"total":40}'
      pay shop.db:
        step: pay
        file: shop.db
        change: changed
        text: |
          +refunds: 7, 40
      plan-2:
        step: plan
        command: python3 shop/plan.py
      pay-2:
        step: pay
        command: python3 shop/pay.py
      plan plan.json-2:
        step: plan
        file: plan.json
        change: changed
        text: '[]'
      review-2:
        gate: review
        prompt: Refund these orders?
        preview: '[]'
    paths:
      - name: approve review
        answers: {review: approve}
        does: [plan, plan plan.json, review, pay, pay shop.db]
        ends:
          status: ok
          output:
            - {refunded: 1}
      - name: reject review
        answers: {review: reject}
        does: [plan, plan plan.json, review]
        ends: {status: cancelled}
      - name: plan fails at python3 shop/plan.py
        fails:
          - {step: plan, call: python3, real: true}
        does: [plan-2]
        ends: {status: error, step: plan}
      - name: approve review, pay fails at python3 shop/pay.py
        answers: {review: approve}
        fails:
          - {step: pay, call: python3, real: true}
        does: [plan, plan plan.json, review, pay-2]
        ends: {status: error, step: pay}
      - name: plan fails at GET api.shop.test
        fails:
          - {step: plan, call: GET api.shop.test}
        does: [plan]
        ends: {status: error, step: plan}
      - name: approve review, pay fails at POST api.shop.test
        answers: {review: approve}
        fails:
          - {step: pay, call: POST api.shop.test}
        does: [plan, plan plan.json, review, pay]
        ends: {status: error, step: pay}
      - name: second run, approve review
        second_run: true
        answers: {review: approve}
        does: [plan, plan plan.json-2, review-2]
        ends:
          status: ok
          output:
            - {refunded: 0}
