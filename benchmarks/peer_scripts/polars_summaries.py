"""The summaries as one Polars query each: polars_summaries.py count|tags INPUT OUTPUT"""

import sys

import polars as pl

COLUMNS = ["user", "item", "value", "time"]


def scan_log(path):
    with open(path) as file:  # noqa: PTH123
        first_row = file.readline().rstrip("\n").split("\t")
    if first_row[0].startswith("user,"):
        return pl.scan_csv(path, new_columns=COLUMNS)
    types = [pl.Int64 if cell.isdigit() else pl.String for cell in first_row]
    schema = dict(zip(COLUMNS, types, strict=False))
    return pl.scan_csv(path, separator="\t", has_header=False, quote_char=None, schema=schema)


def count_items(path):
    return (
        scan_log(path)
        .group_by("item")
        .len()
        .sort("len", "item", descending=[True, False])
        .collect()
    )


def collect_tags(path):
    tag_counts = scan_log(path).group_by("item", tag=pl.col("value").str.strip_chars()).len()
    lists = (
        tag_counts.sort("len", "tag", descending=[True, False])
        .group_by("item")
        .agg(pl.col("tag").str.join("; "))
    )
    return lists.sort("item").collect()


if __name__ == "__main__":
    job, path, output = sys.argv[1:]
    {"count": count_items, "tags": collect_tags}[job](path).write_csv(output, separator="\t")
