"""Test databases, which are set up and inspected through sqlite3 and psql."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl


class SqliteDatabase:
    def __init__(self, path="shop.db"):
        self.path, self.url = Path(path), f"sqlite:///{path}"

    def run_sql(self, sql):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(sql)

    def fetch_rows(self, sql):
        with closing(sqlite3.connect(self.path)) as connection:
            return [[str(cell) for cell in row] for row in connection.execute(sql)]

    def list_tables(self):
        return [name for (name,) in self.fetch_rows("SELECT name FROM sqlite_master ORDER BY 1")]


class PostgresDatabase:
    def __init__(self, server):
        self.server, self.name = server, server.create_database()
        self.url = server.format_url(self.name)

    def fetch_rows(self, sql):
        return self.server.run_sql(sql, self.name)

    run_sql = fetch_rows

    def list_tables(self):
        sql = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1"
        return [name for (name,) in self.fetch_rows(sql)]


def create_shop(database):
    """Create `orders`, `products` and `customers`, and the first two as Parquet files."""
    rng = np.random.default_rng(1)
    columns = {"customer_id": 40, "product_id": 25, "quantity": 4}
    orders = pl.DataFrame({name: rng.integers(1, stop, 700) for name, stop in columns.items()})
    rows = [(i, f"Product {i}", "tea" if i % 2 else "cups", i + 0.5) for i in range(1, 25)]
    products = pl.DataFrame(rows, ["id", "name", "category", "price"], orient="row")
    orders.write_parquet("orders.parquet")
    products.write_parquet("products.parquet")
    database.run_sql(f"""
        CREATE TABLE orders (customer_id bigint, product_id bigint, quantity bigint);
        CREATE INDEX orders_by_product ON orders (product_id, customer_id, quantity);
        INSERT INTO orders VALUES {", ".join(map(str, orders.rows()))};
        CREATE TABLE products (id bigint, name text, category text, price numeric);
        INSERT INTO products VALUES {", ".join(map(str, rows))};
        CREATE TABLE customers (id bigint, name text, email text);
    """)
    return database


def create_database(request):
    if request.param == "sqlite":
        return SqliteDatabase()
    return PostgresDatabase(request.getfixturevalue("postgres"))
