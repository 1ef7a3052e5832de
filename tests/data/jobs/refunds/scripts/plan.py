import json
import sqlite3
from urllib.request import urlopen

refunded = {row[0] for row in sqlite3.connect("shop.db").execute("SELECT id FROM refunds")}
orders = json.load(urlopen("https://api.shop.test/orders?state=returned"))
print(json.dumps([order for order in orders if order["id"] not in refunded]))
