# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
version: 2
workflow: returns.lobster
scenarios:
  - name: approve review
    generated: xb638cff
    allow: [python3]
    sandbox: &files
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
    answers:
      - gate: review
        prompt: Refund these orders?
        shows: &items
          items:
            - {id: 7, total: 40}
        answer: approve
    calls:
      - &plan
        step: plan
        http: GET https://api.shop.test/orders?state=returned
        status: 200
        json:
          - {id: 7, total: 40}
          - {id: 8, total: 15}
      - step: pay
        http: POST https://api.shop.test/refunds
        stdin: '{"id": 7, "total": 40}'
        status: 201
        json: {}
        guarded: true
    expect:
      status: ok
      output:
        - {refunded: 1}
      files:
        plan.json: added
        shop.db: changed
      contents: &planjson
        plan.json: |
          [{"id": 7, "total": 40}]

  - name: reject review
    generated: xe2c7f59
    allow: [python3]
    sandbox: *files
    answers:
      - gate: review
        prompt: Refund these orders?
        shows: *items
        answer: reject
    calls:
      - *plan
    expect:
      status: cancelled
      files: &planjson-2
        plan.json: added
      contents: *planjson

  - name: plan fails as a whole
    generated: xd9bf173
    allow: [python3]
    sandbox: *files
    calls:
      - step: plan
        command: python3 shop/plan.py
        stderr: |
          made to fail by the test
        exit_code: 1
        replaces_real: true
    expect:
      status: error
      files: {}

  - name: approve review, pay fails as a whole
    generated: x5f541aa
    allow: [python3]
    sandbox: *files
    answers:
      - gate: review
        prompt: Refund these orders?
        shows: *items
        answer: approve
    calls:
      - *plan
      - step: pay
        command: python3 shop/pay.py
        stderr: |
          made to fail by the test
        exit_code: 1
        replaces_real: true
    expect:
      status: error
      files: *planjson-2
      contents: *planjson

  - name: plan fails
    generated: x4b80f96
    allow: [python3]
    sandbox: *files
    calls:
      - step: plan
        http: GET https://api.shop.test/orders?state=returned
        status: 500
        stdout: |
          made to fail by the test
    expect:
      status: error
      files: {}

  - name: approve review, pay fails
    generated: x653eeac
    allow: [python3]
    sandbox: *files
    answers:
      - gate: review
        prompt: Refund these orders?
        shows: *items
        answer: approve
    calls:
      - *plan
      - step: pay
        http: POST https://api.shop.test/refunds
        stdin: '{"id": 7, "total": 40}'
        status: 500
        stdout: |
          made to fail by the test
        guarded: true
    expect:
      status: error
      files: *planjson-2
      contents: *planjson
