import json
import sqlite3
import sys
from pathlib import Path
from urllib.request import urlopen

orders = json.loads(Path(sys.argv[1]).read_text())
with sqlite3.connect("shop.db") as ledger:
    for order in orders:
        urlopen("https://api.shop.test/refunds", json.dumps(order).encode())
        ledger.execute("INSERT INTO refunds VALUES (:id, :total)", order)
    (count,) = ledger.execute("SELECT count(*) FROM refunds").fetchone()
print(json.dumps({"refunded": len(orders), "in_ledger": count}))
