# /// script
# requires-python = "==3.14.*"
# dependencies = ["duckdb", "mlxtend", "numpy", "pandas", "polars", "scipy"]
# ///
"""`howdah together` in another library, written for speed: pair_rules.py PEER INPUT OUTPUT

Each item's ten pairs with the highest lift, among those in at least three baskets. Each self-join
computes a pair once, and only for items that are in three baskets.
"""

import sys

LIST_LENGTH, MIN_COUNT = 10, 3
QUERY = f"""
COPY (
    WITH lines AS MATERIALIZED (
        SELECT DISTINCT order_id AS basket, item_id AS item
        FROM read_csv($source, types = {{'order_id': 'INTEGER', 'item_id': 'INTEGER'}})
    ),
    items AS (SELECT item, count(*) AS n FROM lines GROUP BY item HAVING n >= {MIN_COUNT}),
    frequent AS MATERIALIZED (SELECT * FROM lines SEMI JOIN items USING (item)),
    pairs AS MATERIALIZED (
        SELECT a.item AS x, b.item AS y, count(*) AS count
        FROM frequent a JOIN frequent b ON a.basket = b.basket AND a.item < b.item
        GROUP BY ALL HAVING count >= {MIN_COUNT}
    )
    SELECT x AS item, y AS together, count, count / a.n AS confidence,
        confidence / b.n * basket_count AS lift,
        row_number() OVER (PARTITION BY x ORDER BY lift DESC) AS rank
    FROM (FROM pairs UNION ALL SELECT y, x, count FROM pairs)
    JOIN items a ON x = a.item JOIN items b ON y = b.item
    CROSS JOIN (SELECT count(DISTINCT basket) AS basket_count FROM lines)
    QUALIFY rank <= {LIST_LENGTH}
) TO $output (DELIMITER '\t')
"""


def run_duckdb(source, output):
    import duckdb

    duckdb.execute("SET preserve_insertion_order = false")
    duckdb.execute(QUERY, {"source": source, "output": output})


def run_polars(source, output):
    import polars as pl

    types = {"order_id": pl.UInt32, "item_id": pl.UInt32}
    lines = pl.scan_csv(source, schema_overrides=types).select(basket="order_id", item="item_id")
    lines = lines.unique().collect(engine="streaming")
    items = lines.lazy().group_by("item").len("n").filter(pl.col("n") >= MIN_COUNT).collect().lazy()
    frequent = lines.lazy().join(items, "item", "semi").collect().lazy()
    pairs = (
        frequent.join(frequent.rename({"item": "together"}), "basket")
        .filter(pl.col("item") < pl.col("together"))
        .group_by(pair=pl.col("item").cast(pl.UInt64) * 2**32 + pl.col("together"))
        .len("count")
        .filter(pl.col("count") >= MIN_COUNT)
        .select((pl.col("pair") // 2**32).alias("item"), "count", together=pl.col("pair") % 2**32)
        .cast(pl.UInt32)
        .collect(engine="streaming")
        .lazy()
    )
    mirrored = pairs.select(pl.col("together").alias("item"), "count", together="item")
    rules = (
        pl.concat([pairs, mirrored])
        .join(items, "item")
        .join(items.select(together="item", m="n"), "together")
        .with_columns(confidence=pl.col("count") / pl.col("n"))
        .with_columns(lift=pl.col("confidence") / pl.col("m") * lines["basket"].n_unique())
    )
    write_top_rules(rules, output)


def run_mlxtend(source, output):
    import numpy as np
    import pandas as pd
    import polars as pl
    from mlxtend.frequent_patterns import association_rules, fpgrowth
    from scipy import sparse

    lines = pl.read_csv(source, columns=["order_id", "item_id"]).unique()
    ids, columns = np.unique(lines["item_id"], return_inverse=True)
    rows = lines["order_id"].rank("dense").to_numpy() - 1
    matrix = sparse.csc_matrix((np.ones(len(rows), bool), (rows, columns)))
    basket_count = matrix.shape[0]
    table = pd.DataFrame.sparse.from_spmatrix(matrix)
    try:
        itemsets = fpgrowth(table, (MIN_COUNT - 0.5) / basket_count, max_len=2)
    except MemoryError:  # it makes the table dense
        print("out of memory")
        return
    measures = ["support", "confidence", "lift"]
    rules = association_rules(itemsets, basket_count, min_threshold=0, return_metrics=measures)
    frame = {
        "item": ids[[min(itemset) for itemset in rules["antecedents"]]],
        "together": ids[[min(itemset) for itemset in rules["consequents"]]],
        "count": np.rint(rules["support"].to_numpy() * basket_count).astype(int),
    }
    write_top_rules(pl.LazyFrame(frame | {m: rules[m].to_numpy() for m in measures[1:]}), output)


def write_top_rules(rules, output):
    import polars as pl

    rank = pl.col("lift").rank("ordinal", descending=True).over("item").alias("rank")
    rules = rules.select("item", "together", "count", "confidence", "lift", rank)
    rules.filter(pl.col("rank") <= LIST_LENGTH).collect().write_csv(output, separator="\t")


if __name__ == "__main__":
    globals()[f"run_{sys.argv[1]}"](*sys.argv[2:])
