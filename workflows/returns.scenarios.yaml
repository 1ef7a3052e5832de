# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 4
workflow: returns.lobster
shared:
  - name: default
    generated: x573a978
    guards:
      http POST https://api.shop.test/refunds: true
    sandbox:
      files:
        shop/plan.py: |
          import json, sqlite3
          from urllib.request import urlopen

          paid = {row[0] for row in sqlite3.connect("shop.db").execute("SELECT id FROM refunds")}
          orders = json.load(urlopen("https://api.shop.test/orders?state=returned"))
          due = json.dumps([order for order in orders if order["id"] not in paid])
          print(due, file=open("plan.json", "w"))
          print(due)
        shop/pay.py: |
          import json, sqlite3
          from urllib.request import urlopen

          orders = json.load(open("plan.json"))
          with sqlite3.connect("shop.db") as ledger:
              for order in orders:
                  urlopen("https://api.shop.test/refunds", json.dumps(order).encode())
                  ledger.execute("INSERT INTO refunds VALUES (:id, :total)", order)
          print(json.dumps({"refunded": len(orders)}))
        shop/ledger.py: |
          import sqlite3

          with sqlite3.connect("shop.db") as ledger:
              ledger.execute("CREATE TABLE refunds (id INTEGER PRIMARY KEY, total INTEGER)")
              ledger.execute("INSERT INTO refunds VALUES (8, 15)")
      setup: python3 shop/ledger.py
    gates:
      review:
        prompt: Refund these orders?
        shows:
          items:
            - {id: 7, total: 40}
    calls:
      plan:
        http: GET https://api.shop.test/orders?state=returned
        status: 200
        json:
          - {id: 7, total: 40}
          - {id: 8, total: 15}
      pay:
        http: POST https://api.shop.test/refunds
        stdin: '{"id": 7, "total": 40}'
        status: 201
        json: {}
        guarded: true
      plan-2:
        step: plan
        command: python3 shop/plan.py
        replaces_real: true
      pay-2:
        step: pay
        command: python3 shop/pay.py
        replaces_real: true
    results:
      files-1:
        plan.json: added
      contents-1:
        plan.json: |
          [{"id": 7, "total": 40}]

scenarios:
  - name: approve review
    generated: x4ede1e6
    uses: default
    answers: [approve review]
    calls: [plan, pay]
    expect:
      status: ok
      output:
        - {refunded: 1}
      files:
        plan.json: added
        shop.db: changed
      contents:
        plan.json: |
          [{"id": 7, "total": 40}]
        shop.db: |
          +refunds: 7, 40

  - name: reject review
    generated: x24d8496
    uses: default
    answers: [reject review]
    calls: [plan]
    expect: {status: cancelled, files: files-1, contents: contents-1}

  - name: plan fails at python3 shop/plan.py
    generated: xb9414fb
    uses: default
    calls: [plan-2 fails]
    expect:
      status: error
      step: plan
      files: {}

  - name: approve review, pay fails at python3 shop/pay.py
    generated: x4511538
    uses: default
    answers: [approve review]
    calls: [plan, pay-2 fails]
    expect: {status: error, step: pay, files: files-1, contents: contents-1}

  - name: plan fails at GET api.shop.test
    generated: x9312c2b
    uses: default
    calls:
      - like: plan
        status: 500
        stdout: |
          made to fail by the test
    expect:
      status: error
      step: plan
      files: {}

  - name: approve review, pay fails at POST api.shop.test
    generated: xf9b05eb
    uses: default
    answers: [approve review]
    calls:
      - plan
      - like: pay
        status: 500
        stdout: |
          made to fail by the test
    expect: {status: error, step: pay, files: files-1, contents: contents-1}
