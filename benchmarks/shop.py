"""A shop's queries: `together` against its peers, and latencies on a loaded model."""

import http.client
import json
import re
import statistics
import sys
import time

import numpy as np
import polars as pl
from inputs import DATA_DIRECTORY, ensure_file
from timing import (
    HOWDAH,
    build_command,
    measure_command,
    measure_commands,
    print_header,
    print_row,
)

import howdah

from helpers import services

_LINE_COUNT, _ITEM_COUNT, _AISLE_COUNT, _MEAN_BASKET_SIZE = 10_000_000, 50_000, 100, 10
_ORDERS_PER_USER = 5
_TIMEOUT_FACTOR = 2  # mlxtend is stopped once it has taken this many times the faster self-join
_CANDIDATE_COUNT, _REQUEST_COUNT, _AUDIENCE_QUERY_COUNT = 200, 1000, 200
# Exits with 0 after a timeout, since `measure_command` treats any other status as a failure.
_TIMEOUT_SCRIPT = """
import subprocess, sys
try:
    subprocess.run(sys.argv[2:], timeout=float(sys.argv[1]), check=True)
except subprocess.TimeoutExpired:
    print("timeout")
"""


def _generate_orders(line_count, orders_per_user, seed):
    """Basket sizes are geometric, popularity is Zipfian, and half of the lines share an aisle."""
    rng = np.random.default_rng(seed)
    order_count = line_count // _MEAN_BASKET_SIZE
    order = np.repeat(np.arange(order_count), rng.geometric(1 / _MEAN_BASKET_SIZE, order_count))
    item_count = int(np.clip(line_count // 200, 500, _ITEM_COUNT))
    popularity = 1 / (np.arange(item_count) + 20)
    rank = rng.choice(item_count, len(order), p=popularity / popularity.sum())
    aisle = rng.integers(_AISLE_COUNT, size=order_count)[order]
    rank = np.where(rng.random(len(order)) < 0.5, rank - rank % _AISLE_COUNT + aisle, rank)
    columns = {
        "order_id": order,
        "user_id": (rng.permutation(order_count) // orders_per_user)[order],
        "item_id": rng.permutation(item_count + _AISLE_COUNT)[rank],
        "timestamp": 1_700_000_000 + order * (365 * 86400) // order_count,
    }
    return pl.DataFrame(columns)


def _ensure_orders(options, orders_per_user):
    line_count = max(int(_LINE_COUNT * options.scale), 5000)
    return ensure_file(
        f"orders-{line_count}-{orders_per_user}-{options.seed}.csv",
        lambda: _generate_orders(line_count, orders_per_user, options.seed),
        separator=",",
        include_header=True,
    )


def _summarize_rules(name):
    """Peers break ties differently, which changes neither the row count nor the sum of lifts."""
    rules = pl.read_csv(DATA_DIRECTORY / f"{name}.tsv", separator="\t")
    return rules.height, rules["lift"].sum()


def compare_together(options, peer_command):
    source = _ensure_orders(options, _ORDERS_PER_USER)
    commands = {
        peer: [*peer_command, peer, source, DATA_DIRECTORY / f"{peer}.tsv"]
        for peer in ("duckdb", "polars", "mlxtend")
    }
    mlxtend_command = commands.pop("mlxtend")
    commands["howdah"] = build_command("together", source, output="howdah.tsv")
    results = measure_commands(commands, options.runs)
    timeout = _TIMEOUT_FACTOR * min(results["duckdb"].seconds, results["polars"].seconds)
    results["mlxtend"] = measure_command(
        [sys.executable, "-c", _TIMEOUT_SCRIPT, timeout, *mlxtend_command]
    )
    print_header(f"`together` on {source.name}", "program", "result", "time over Howdah's")
    for name, result in results.items():
        if result.output.endswith("out of memory\n"):
            print_row(name, "out of memory", "")
            continue
        is_stopped = result.output.endswith("timeout\n")
        if not is_stopped and not np.allclose(*map(_summarize_rules, (name, "howdah")), 1e-6):
            sys.exit(f"together: the result differs from {name}'s.")
        ratio = f"{result.seconds / results['howdah'].seconds:.1f}x"
        print_row(name, "stopped at " * is_stopped + str(result), "over " * is_stopped + ratio)


def _time_calls(function, arguments):
    milliseconds = []
    for argument in arguments:
        start = time.perf_counter()
        function(argument)
        milliseconds.append((time.perf_counter() - start) * 1000)
    first, *others = milliseconds
    percentiles = statistics.quantiles(others, n=100, method="inclusive")
    return (f"{value:,.2f} ms" for value in (first, percentiles[49], percentiles[98]))


def measure_latencies(options):
    source, path = _ensure_orders(options, 1), DATA_DIRECTORY / "shop.howdah"
    measure_command(build_command("fit", source, output=path.name))
    log, rng = pl.read_csv(source, infer_schema=False), np.random.default_rng(options.seed)
    users, items = (log[name].unique(maintain_order=True) for name in ("user_id", "item_id"))
    sold_items = log["item_id"].sample(_REQUEST_COUNT, seed=options.seed).to_list()
    print_header(f"One query, with {len(users):,} users", "query", "first", "median", "p99")
    model = howdah.load(path)
    queried_items = sold_items[:_AUDIENCE_QUERY_COUNT]
    print_row(
        "`Model.audience`, n=100", *_time_calls(lambda i: model.audience(i, 100), queried_items)
    )
    model = None  # the server needs its memory
    user_ids = users.gather(rng.integers(len(users), size=_REQUEST_COUNT)).to_list()
    bodies = [
        {"user": user, "candidates": items.sample(_CANDIDATE_COUNT, seed=index).to_list()}
        for index, user in enumerate(user_ids)
    ]
    recommend = "/recommend?user={}&explain={}&n={}"
    requests = {
        "/recommend, with reasons": [(recommend.format(u, True, 10), None) for u in user_ids],
        f"/recommend, n={_CANDIDATE_COUNT}, without": [
            (recommend.format(user, False, _CANDIDATE_COUNT), None) for user in user_ids
        ],
        f"/rank, {_CANDIDATE_COUNT} candidates": [("/rank", json.dumps(body)) for body in bodies],
        "/trending": [("/trending", None)] * _REQUEST_COUNT,
        "/together": [(f"/together?item={item}", None) for item in sold_items],
        "/audience, n=100": [(f"/audience?item={item}&n=100", None) for item in queried_items],
    }
    server_log = DATA_DIRECTORY / "server.log"
    with services.run_process([HOWDAH, "serve", path, "--port", 0, "--workers", 1], server_log):
        port = services.wait_until(
            lambda: re.search(r"Serving at .*:(\d+)/", server_log.read_text()), "the server"
        )[1]
        services.wait_until(lambda: services.fetch_json(port, "/health"), "a worker")
        connection = http.client.HTTPConnection(services.HOST, int(port))

        def send_request(request):
            target, body = request
            connection.request("POST" if body else "GET", target, body and body.encode())
            response = connection.getresponse()
            if (content := response.read()) and response.status != 200:
                sys.exit(f"{target}: {content}")

        for label, arguments in requests.items():
            print_row(label, *_time_calls(send_request, arguments))
        connection.close()
