"""The demo's shop: a SQLite database of made-up customers and orders, and the tools that query it."""

import random
import sqlite3
import threading
from typing import Any, Literal

from typing_extensions import TypedDict

from codetools.tools.tool import Tool

_SCHEMA = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, cents INTEGER);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT);
CREATE TABLE lines (order_id INTEGER, product_id INTEGER, quantity INTEGER);
"""
_NAMES = "Ada Bo Chen Dara Eli Femi Gus Hana Ivo Jun Kai Lena Mo Nia Omar Pia Quin Rosa Sami Tove Uma Vik Wen Yara"
_PRODUCTS = {"kettle": 3900, "teapot": 2400, "mug": 900, "grinder": 6500, "scale": 2900, "filter": 450}


class Customer(TypedDict):
    id: int
    name: str
    city: str


class Order(TypedDict):
    id: int
    status: str


class Line(TypedDict):
    product: str
    quantity: int
    cents: int


class Shop:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # gathered calls come from several threads
        self._database = database = sqlite3.connect(":memory:", check_same_thread=False)
        database.row_factory = sqlite3.Row
        database.executescript(_SCHEMA)
        chance, names = random.Random(1), _NAMES.split()
        customers = [(name, chance.choice(["Oslo", "Lagos", "Lima"])) for name in names]
        orders = [(chance.randint(1, len(names)), chance.choice(["paid"] * 3 + ["returned"])) for _ in range(120)]
        lines = [
            (order + 1, product + 1, chance.randint(1, 4))
            for order in range(len(orders))
            for product in chance.sample(range(len(_PRODUCTS)), chance.randint(1, 4))
        ]
        database.executemany("INSERT INTO customers VALUES (NULL, ?, ?)", customers)
        database.executemany("INSERT INTO products VALUES (NULL, ?, ?)", _PRODUCTS.items())
        database.executemany("INSERT INTO orders VALUES (NULL, ?, ?)", orders)
        database.executemany("INSERT INTO lines VALUES (?, ?, ?)", lines)

    def query(self, sql: str, *values: Any) -> list[Any]:
        with self._lock:
            return [dict(row) for row in self._database.execute(sql, values)]

    def close(self) -> None:
        self._database.close()

    def tools(self) -> list[Tool]:
        methods = self.list_customers, self.list_orders, self.get_order_lines, self.list_products, self.count_sold
        return [Tool(method, read_only=True) for method in methods]

    def list_customers(self, city: str) -> list[Customer]:
        """The customers who live in a city."""
        return self.query("SELECT * FROM customers WHERE city = ?", city)

    def list_orders(self, customer_id: int, status: Literal["paid", "returned"] = "paid") -> list[Order]:
        """A customer's orders."""
        return self.query("SELECT id, status FROM orders WHERE customer_id = ? AND status = ?", customer_id, status)

    def get_order_lines(self, order_id: int) -> list[Line]:
        """What was bought in an order, with the price of each unit."""
        joined = "SELECT name AS product, quantity, cents FROM lines JOIN products ON id = product_id"
        return self.query(f"{joined} WHERE order_id = ?", order_id)

    def list_products(self) -> dict[str, int]:
        """Each product's price in cents."""
        return {row["name"]: row["cents"] for row in self.query("SELECT * FROM products")}

    def count_sold(self, product: str) -> int:
        """How many units of a product have been sold."""
        sql = "SELECT total(quantity) AS units FROM lines JOIN products ON id = product_id WHERE name = ?"
        return int(self.query(sql, product)[0]["units"])
