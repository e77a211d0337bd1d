"""The `inspect` report."""

import json
import re

from helpers.inputs import RATINGS, write_file


def test_report_has_counts_dialect_and_histograms(cli):
    write_file("log.csv", "Export\nuser;item;plays\n1;a;2\n1;a;3\n;b;1\n2;b;1\n")
    report = json.loads(cli("inspect log.csv --json").out)
    expected = {"rows": 3, "users": 2, "items": 2, "skipped": 1, "repeats": 1}
    assert {key: report[key] for key in expected} == expected
    assert report["dialect"] | {"separator": "semicolon", "lines_above": 1} == report["dialect"]
    assert [(bar["least"], bar["count"]) for bar in report["values"]] == [(1, 1), (5, 1)]
    assert re.search(
        r"semicolon.*value = plays.*Items per user.*█", cli("inspect log.csv").out, re.DOTALL
    )


def test_histograms_sum_to_pair_user_and_item_counts(cli):
    report = json.loads(cli("inspect --json", RATINGS).out)
    for histogram, total in (
        ("values", "rows"),
        ("items_per_user", "users"),
        ("users_per_item", "items"),
    ):
        assert sum(bar["count"] for bar in report[histogram]) == report[total]
