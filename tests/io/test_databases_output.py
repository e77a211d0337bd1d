"""Result tables in SQLite and PostgreSQL, read back through sqlite3 and psql."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import howdah
from howdah.core.errors import OutputError
from howdah.io.databases.connections import parse_database_url
from howdah.io.databases.postgres import PostgresSession
from howdah.io.databases.sqlite import SqliteSession
from howdah.io.result_reader import read_results
from howdah.io.sinks.database import DatabaseSink

from helpers.databases import PostgresDatabase, SqliteDatabase, create_database, create_shop


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request):
    return create_shop(create_database(request))


def create_sink(database):
    return DatabaseSink(parse_database_url(database.url), "result", overwrite=True)


def write_items(database, items, dtype=None):
    with create_sink(database).begin() as writer:
        writer(0, [pl.DataFrame({"item": pl.Series(items, dtype=dtype)})])


def assert_lists_equal(actual, expected):
    for actual_row, expected_row in zip(actual, expected, strict=True):
        assert actual_row[:2] + actual_row[3:] == expected_row[:2] + expected_row[3:]
        assert float(actual_row[2]) == pytest.approx(float(expected_row[2]), rel=1e-3, abs=1e-4)


def test_result_equals_that_on_stdout(shop, cli):
    command = "recommend --model knn --catalog-table products -n 3", shop.url
    expected = cli(*command).rows[1:]
    assert f"Wrote {len(expected)} rows" in cli(*command, "-o", shop.url).err
    actual = shop.fetch_rows('SELECT * FROM recommendations ORDER BY "user", rank')
    assert_lists_equal(actual, expected)
    saved = read_results(f"{shop.url}?table=recommendations")
    assert saved["item"].to_list() == [row[1] for row in expected]


def test_spark_reads_and_writes(postgres, spark, cli):
    shop, output = create_shop(PostgresDatabase(postgres)), SqliteDatabase("out.db")
    cli("count --engine spark --catalog-table products", shop.url, "-o out.db")
    expected = cli("count orders.parquet --catalog products.parquet").rows[1:]
    assert output.fetch_rows("SELECT * FROM counts") == expected


def test_overwrite_keeps_indexes_and_views(shop, cli):
    command = "recommend --model knn", shop.url, "-o", shop.url, '--output-table a";b'
    cli(*command, "-n 2")
    shop.run_sql('CREATE INDEX by_item ON "a"";b" (item); CREATE VIEW top AS SELECT * FROM "a"";b"')
    tables = shop.list_tables()
    assert "--overwrite" in cli(*command, "-n 1", status=1).err
    assert shop.fetch_rows("SELECT max(rank) FROM top") == [["2"]]
    cli(*command, "-n 1 --overwrite")
    assert shop.fetch_rows("SELECT max(rank), count(*) FROM top") == [["1", "39"]]
    assert shop.list_tables() == tables


def test_other_table_is_never_replaced(shop, cli):
    for table in ("orders", "Products"):
        arguments = "count absent.csv --overwrite --output-table", table, "-o", shop.url
        assert "not a result" in cli(*arguments, status=1).err
    assert shop.fetch_rows("SELECT count(*) FROM orders") == [["700"]]


def test_input_is_never_replaced(shop, cli):
    cli("count", shop.url, "-o", shop.url)
    shop.run_sql("CREATE VIEW indirect AS SELECT * FROM counts")
    for arguments in (
        ["--table counts"],
        ["--table indirect"],
        ["--query", Path("SELECT orders.* FROM orders JOIN counts ON item = product_id")],
        ["--table orders --catalog-table counts"],
        ["--table orders --catalog", f"{shop.url}?table=counts"],
    ):
        result = cli("count", shop.url, *arguments, "--overwrite -o", shop.url, status=1)
        assert "is an input" in result.err


def test_file_output_never_replaces_the_source_database(cli):
    shop = create_shop(SqliteDatabase())
    assert "is an input" in cli("fit", shop.url, "-o shop.db --overwrite", status=1).err
    cli("count orders.parquet -o shop.db --format csv --overwrite", status=2)
    assert shop.fetch_rows("SELECT count(*) FROM orders") == [["700"]]


def test_new_sqlite_file(cli):
    create_shop(SqliteDatabase())
    assert "needs a database" in cli("count shop.db --output-table x", status=2).err
    cli("count absent.csv -o out.db", status=1)
    assert not Path("out.db").exists()
    cli("recommend shop.db --catalog-table products --model knn --explain --user 1 -o out.db")
    assert Path("out.db").stat().st_mode & 0o777 == 0o600
    expected = howdah.recommend(
        "shop.db", catalog_table="products", model="knn", explain=True, users=[1]
    )
    rows = SqliteDatabase("out.db").fetch_rows("SELECT because FROM recommendations")
    assert [json.loads(text) for (text,) in rows] == expected["because"].to_list()


def test_readers_see_the_old_rows_until_the_commit(shop, monkeypatch):
    write_items(shop, [1, 2])
    observed = set()
    for session_type in (SqliteSession, PostgresSession):

        def execute_and_read(session, sql, execute=session_type.execute):
            execute(session, sql)
            if sql.startswith(("DELETE", "INSERT")):
                observed.add(shop.fetch_rows("SELECT sum(item) FROM result")[0][0])

        monkeypatch.setattr(session_type, "execute", execute_and_read)
    write_items(shop, [7])
    assert observed == {"3"}
    assert shop.fetch_rows("SELECT * FROM result") == [["7"]]


def test_failure_keeps_the_old_rows(shop):
    write_items(shop, [1, 2])
    shop.run_sql("CREATE UNIQUE INDEX unique_item ON result (item)")
    with pytest.raises(OutputError, match=r"(?i)unique"):
        write_items(shop, [3, 3])
    with pytest.raises(OutputError, match="has text there"):
        write_items(shop, ["007"])
    with pytest.raises(OutputError, match='no column "tag"'), create_sink(shop).begin() as writer:
        writer(0, [pl.DataFrame({"tag": ["a"]})])
    with pytest.raises(KeyboardInterrupt), create_sink(shop).begin() as writer:
        writer(0, [pl.DataFrame({"item": [3]})])
        raise KeyboardInterrupt
    assert shop.fetch_rows("SELECT * FROM result ORDER BY 1") == [["1"], ["2"]]


def test_concurrent_writers_do_not_mix_rows(shop):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda item: write_items(shop, [item] * 5000), range(4)))
    assert shop.fetch_rows("SELECT count(*), count(DISTINCT item) FROM result") == [["5000", "1"]]


def test_id_types(shop):
    for item, dtype in ((2**100, pl.Int128), (2**63, pl.UInt64), ("a'b", pl.Categorical)):
        write_items(shop, [item], dtype)
        assert shop.fetch_rows("SELECT * FROM result") == [[str(item)]]
    write_items(shop, [], pl.String)
    assert shop.fetch_rows("SELECT * FROM result") == []


def test_postgres_schemas_grants_and_altered_types(postgres, cli):
    shop = create_shop(PostgresDatabase(postgres))
    role, item = f"{shop.name}_reader", "123e4567-e89b-12d3-a456-426614174000"
    write_items(shop, [item])
    shop.run_sql(f"""CREATE SCHEMA ml; CREATE ROLE {role} LOGIN PASSWORD 'secret';
        GRANT SELECT ON result TO {role};
        ALTER TABLE result ALTER item TYPE uuid USING item::uuid""")
    write_items(shop, [item, item])
    assert shop.fetch_rows(f"SET ROLE {role}; SELECT * FROM result") == [[item]] * 2
    url = postgres.format_url(shop.name, "secret", role)
    assert "permission denied" in cli("count absent.csv -o", url, status=1).err
    command = "recommend --model knn --explain", shop.url, "-o", shop.url, "--output-table"
    cli(*command, "ml.lists")
    assert shop.fetch_rows("SELECT DISTINCT pg_typeof(because) FROM ml.lists") == [["text[]"]]
    assert "63 bytes" in cli(*command, "x" * 64, status=1).err
