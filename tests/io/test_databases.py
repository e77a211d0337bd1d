"""Logs and catalogs in SQLite and PostgreSQL, compared with the same rows in files."""

import gzip
import signal
import sqlite3
import threading
import uuid
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import howdah
from howdah.core import signatures
from howdah.core.options import ReadOptions
from howdah.engines.local import LocalEngine
from howdah.io.databases import postgres as postgres_module
from howdah.io.databases import sqlite as sqlite_module
from howdah.io.databases.connections import parse_database_url
from howdah.io.log_reader import LogReader
from howdah.io.sources import format_source_name
from howdah.server.reloader import ModelReloader

from helpers.databases import PostgresDatabase, SqliteDatabase, create_database, create_shop
from helpers.postgres import PASSWORD


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request):
    return create_shop(create_database(request))


@pytest.fixture
def sqlite_shop():
    return create_shop(SqliteDatabase())


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(sqlite_module, "BATCH_ROW_COUNT", 100)
    monkeypatch.setattr(postgres_module, "BATCH_BYTES", 2000)


def read_batches(source, **options):
    reader = LogReader(source, ReadOptions(**options), optional_roles=["value", "time"])
    return list(reader.map_batches(lambda frame: frame))


def test_log_is_streamed_in_storage_order(shop, small_batches):
    batches = read_batches(shop.url)
    assert len(batches) > 3
    assert_frame_equal(pl.concat(batches), pl.concat(read_batches("orders.parquet")))


def test_commands_equal_those_on_files(shop, cli):
    for command in ("recommend --model knn --where price<9", "count"):
        actual = cli(command, shop.url, "--catalog-table products")
        assert actual.out == cli(command, "orders.parquet --catalog products.parquet").out
        assert 'table "orders" (' in actual.err
    assert cli("count orders.parquet --catalog", shop.url).out == actual.out
    report = howdah.inspect(shop.url)
    assert (report["rows"], report["dialect"]["table"]) == (700, "orders")


@pytest.mark.parametrize("name", ["shop.sqlite", "shop", "a b#%41?.db"])
def test_sqlite_file_is_detected_and_unchanged(name):
    path = create_shop(SqliteDatabase(name)).path
    content = path.read_bytes()
    assert howdah.inspect(path)["rows"] == 700
    assert path.read_bytes() == content


def test_unreadable_sqlite_sources(sqlite_shop, cli):
    assert "no such file" in cli("count sqlite:///absent.db", status=1).err
    assert not Path("absent.db").exists()
    assert "sqlite:///relative.db" in cli("count sqlite://shop.db", status=2).err
    assert "not a database" in cli("count sqlite:///orders.parquet", status=1).err
    Path("shop.db.gz").write_bytes(gzip.compress(sqlite_shop.path.read_bytes()))
    assert "uncompressed local file" in cli("count shop.db.gz", status=1).err
    Path("text.db").write_text("user,item\n1,2\n")
    assert howdah.inspect("text.db")["rows"] == 1


def test_ambiguous_or_unknown_table_lists_the_tables(shop, cli):
    shop.run_sql("CREATE VIEW wishes AS SELECT * FROM orders LIMIT 9")
    error = cli("count", shop.url, status=1).err
    assert "--table" in error
    assert '"orders", "wishes", "customers", "products"' in error
    assert 'no table "order"' in cli("count", shop.url, "--table order", status=1).err
    assert howdah.inspect(shop.url, table="WISHES")["rows"] == 9
    assert howdah.inspect(f"{shop.url}?table=wishes")["rows"] == 9


def test_names_are_quoted(shop):
    shop.run_sql("""CREATE TABLE "a""b; c.d" AS
        SELECT customer_id AS "select", product_id AS "x""; --" FROM orders""")
    report = howdah.inspect(shop.url, table='a"b; c.d', user_column="select", item_column='x"; --')
    assert report["rows"] == 700


def test_query(shop):
    expected = pl.read_parquet("orders.parquet").filter(pl.col("quantity") > 1).height
    query = "SELECT *, 1 AS n, 2 AS n FROM orders WHERE quantity > 1 AND 'a%?' <> ''"
    for ending in (";\n", " -- comment"):
        assert howdah.inspect(shop.url, query=query + ending)["rows"] == expected
    with pytest.raises(howdah.DataError, match="no rows"):
        howdah.inspect(shop.url, query=query + " AND 1 = 0")
    with pytest.raises(howdah.DataError, match="absent"):
        howdah.inspect(shop.url, query="SELECT absent FROM orders")


def test_query_cannot_write(shop):
    for query in ("DELETE FROM orders RETURNING *", "SELECT 1; DELETE FROM orders"):
        with pytest.raises(howdah.DataError):
            howdah.inspect(shop.url, query=query)
    with pytest.raises(howdah.DataError, match=r"read-?only"):  # noqa: SIM117
        with parse_database_url(shop.url).connect(read_only=True) as connection:
            connection.cursor().execute("DELETE FROM orders")
    assert shop.fetch_rows("SELECT count(*) FROM orders") == [["700"]]


def test_interrupt_cancels_an_endless_query(shop, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c statement_timeout=60s")
    query = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT max(n) FROM r"
    howdah.inspect(shop.url)  # completes the imports
    timer = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        howdah.inspect(shop.url, query=query)
    if isinstance(shop, PostgresDatabase):
        assert "due to user request" in (shop.server.directory / "server.log").read_text()


def test_bad_row_in_a_later_batch(shop, small_batches):
    query = """SELECT customer_id, product_id, CAST(quantity AS text) AS rating FROM orders
        UNION ALL SELECT 1, 1, 'many' UNION ALL SELECT 1, 1, '2' FROM orders, products"""
    with pytest.raises(howdah.DataError, match="query row 701"):
        howdah.inspect(shop.url, query=query)
    shop.run_sql("DROP TABLE orders")  # the reader holds no lock


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("orders.parquet --table orders", "--table needs a database"),
        ("shop.db --table orders --query x", "only one of --table and --query"),
        ("orders.parquet --catalog-table products", "--catalog-table needs --catalog"),
        ("shop.db --catalog products.parquet --catalog-table products", "needs a database"),
    ],
)
def test_invalid_option_combinations(sqlite_shop, cli, arguments, cause):
    assert cause in cli("count", arguments, status=2).err


def test_table_and_query_apply_only_to_the_log(sqlite_shop, cli):
    sqlite_shop.run_sql("CREATE TABLE fresh AS SELECT 99 AS customer_id, 3 AS product_id")
    Path("fresh.csv").write_text("customer_id,product_id\n99,3\n")
    query = "SELECT customer_id, product_id FROM orders WHERE 'secret' <> ''"
    model = howdah.fit("shop.db", query=query, model="knn")
    model.save("model.howdah")
    assert b"secret" not in Path("model.howdah").read_bytes()
    expected = model.recommend(users=[99], events="fresh.csv")
    actual = howdah.load("model.howdah").recommend(
        users=[99], events="sqlite:///shop.db?table=fresh"
    )
    assert_frame_equal(actual, expected)
    assert 3 not in actual["item"]
    Path("test.csv").write_text(
        "customer_id,product_id,quantity\n" + "".join(f"1,{i},1\n" for i in range(25))
    )
    cli("evaluate shop.db --table orders --catalog-table products --test test.csv --model knn")


def test_sqlite_column_of_mixed_types(small_batches):
    items = [7] * 150 + ["7", 7.0, "007", 2**60 + 1, 1.5] + [None] * 200 + [2**60 + 1, 7.0]
    with closing(sqlite3.connect("log.db")) as connection, connection:
        connection.execute("CREATE TABLE log (user, item)")
        connection.executemany("INSERT INTO log VALUES (?, ?)", enumerate(items))
    expected = {"7": 153, str(2**60 + 1): 2, "007": 1, "1.5": 1}
    assert dict(howdah.count("log.db").rows()) == expected


def test_postgres_column_types(postgres):
    database = PostgresDatabase(postgres)
    user, item = uuid.UUID(bytes=b"printable-bytes!"), 10**25 + 1
    database.run_sql(f"""
        CREATE SCHEMA sales;
        CREATE DOMAIN amount AS numeric(8, 4);
        CREATE TYPE color AS ENUM ('red');
        CREATE TABLE sales.orders (user_id uuid, item_id numeric(30, 2), rating amount,
            created_at timestamptz, details jsonb, delay interval, address inet);
        INSERT INTO sales.orders VALUES
            ('{user}', {item}, 1.234, '2024-01-01 02:00+02', '{{"sku": "a"}}', '1 day', '::1'),
            ('{user}', 5, 2, '2024-01-02Z', '{{"sku": 6}}', NULL, NULL);
        CREATE TABLE products (id numeric, title char(20), categories jsonb, price numeric,
            color color, sizes varchar[], delivery interval, valid_until timestamp, cost money);
        INSERT INTO products VALUES
            ({item}, 'Tea', '["drinks", "hot"]', 1.125, 'red', '{{S,M}}', '1h', 'infinity', 2.5),
            (5, 'Cup', '["kitchen"]', 20, NULL, NULL, NULL, '2030-01-01', 3);
    """)
    (frame,) = read_batches(database.url)
    assert frame["user"].to_list() == [str(user)] * 2
    assert frame["item"].to_list() == [str(item), "5"]
    assert frame["value"].to_list() == pytest.approx([1.234, 2])
    assert frame["time"].to_list() == [1704067200, 1704153600]
    (frame,) = read_batches(
        database.url, query="SELECT user_id, details->'sku' sku FROM sales.orders"
    )
    assert frame["item"].to_list() == ["a", "6"]
    model = howdah.fit(database.url, table="sales.orders", catalog_table="products", model="knn")
    condition = "price < 1.2 AND color = 'red' AND delivery = 3600 AND cost = 2.5"
    for rule in ({"where": condition}, {"category": "hot"}):
        assert model.recommend(users=["new"], **rule)["title"].to_list() == ["Tea"]


def test_postgres_error_during_the_stream(postgres, small_batches):
    query = "SELECT n AS user_id, 9 / (9000 - n) AS item_id FROM generate_series(1, 9999) n"
    with pytest.raises(howdah.DataError, match=r"PostgreSQL error: division by zero\.$"):
        howdah.inspect(postgres.format_url(), query=query)


def test_password_sources_and_redaction(postgres, cli, monkeypatch):
    shop = create_shop(PostgresDatabase(postgres))
    url = postgres.format_url(shop.name, password=None)
    outputs = [cli("fit", shop.url, "--catalog-table products --model knn -o model.howdah")]
    assert PASSWORD.encode() not in Path("model.howdah").read_bytes()
    outputs += [
        cli("inspect", f"{url}?password={PASSWORD}"),
        cli("count", shop.url.replace("postgresql", "postgresql+psycopg"), "-o", shop.url),
        cli("count", shop.url, "--table absent", status=1),
        cli("count", postgres.format_url("absent"), status=1),
        cli("count", postgres.format_url(password=f"x{PASSWORD}"), status=1),
        cli("count", postgres.format_url(password=f"{PASSWORD}%zz"), status=1),
        cli("count", f"{url}?password=x&{PASSWORD}", status=1),
        cli("fit orders.parquet -o", shop.url, status=1),
        cli("count orders.parquet", shop.url, status=2),
    ]
    for output in outputs:
        assert PASSWORD not in output.out + output.err
    Path("pgpass").touch(0o600)
    Path("pgpass").write_text(f"*:*:*:*:{PASSWORD}\n")
    for variable, value in {"PGPASSFILE": "pgpass", "PGPASSWORD": PASSWORD}.items():
        with monkeypatch.context() as patch:
            patch.setenv(variable, value)
            assert howdah.inspect(url)["rows"] == 700


@given(st.text("a1@/?:#%&=[], ", max_size=5))
def test_no_password_is_part_of_a_name(infix):
    password = f"SECRET{infix}SECRET"
    for url in (f"postgres://me:{password}@host/db", f"postgresql://host/db?password={password}"):
        assert format_source_name(url) in ("postgresql://host/db", "postgresql://…")


@pytest.mark.parametrize("password", ["p@ss", "p/ss", "p?ss", "12/ss"])
def test_ambiguous_url_is_refused(password):
    with pytest.raises(howdah.UsageError, match="%40"):
        parse_database_url(f"postgresql://me:{password}@host/db")


def test_server_reads_a_database_catalog_with_each_model(shop):
    def poll_titles():
        for _ in range(3):
            shop.run_sql("UPDATE orders SET quantity = quantity + 1")
            reloader.poll_inputs()
        return reloader.snapshot.open_model().parameters.catalog.titles

    model = howdah.fit("orders.parquet", model="knn")
    model.save("model.howdah")
    options = signatures.SERVE.parse_options({"catalog": shop.url})
    reloader = ModelReloader(LocalEngine(), "model.howdah", options)
    shop.run_sql("UPDATE products SET name = 'Renamed' WHERE id = 1")
    assert "Renamed" not in poll_titles()
    model.save("model.howdah", overwrite=True)
    assert "Renamed" in poll_titles()
