# The cases that test this workflow, with `lobster-nb test` or pytest. Edit them freely.
# What each case does is kept in the snapshot beside this file.
version: 5
workflow: returns.lobster
cases:
  - name: default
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
    replies:
      - step: plan
        http: GET https://api.shop.test/orders
        json:
          - {id: 7, total: 40}
          - {id: 8, total: 15}
      - step: pay
        http: POST https://api.shop.test/refunds
        status: 201
        json: {}
