"""Single-user queries: from the command, in the library, and over HTTP with wrk."""

import re
import shutil
import subprocess
import sys
import time

import numpy as np
from inputs import DATA_DIRECTORY, PROFILES, ensure_log
from timing import HOWDAH, build_command, measure_command, measure_median, print_header, print_row

import howdah

from helpers import services

_CONNECTION_COUNT = 16
_WARMUP_SECONDS, _LOAD_SECONDS = 5, 10  # the warm-up also lets every worker load the model
_MAX_QUERY_COUNT = 5000


def measure_serving(options):
    """Latency and throughput of single-user queries, with the load generator on the same cores."""
    if not shutil.which("wrk"):
        sys.exit("The serve suite needs wrk on the PATH.")
    path = DATA_DIRECTORY / "movies.howdah"
    user_count = PROFILES["movies"].scale_size(options.scale).user_count  # the ids are 0, 1, ...
    measure_command(build_command("fit", ensure_log("movies", options), output=path.name))
    print_header("One list from the movies model", "interface", "result")
    command = [HOWDAH, "recommend", path, "--user", 77]
    print_row("`howdah recommend MODEL --user 77`", measure_median(command, 5))
    model = howdah.load(path, mapped=False)
    users = np.random.default_rng(0).permutation(user_count)[:_MAX_QUERY_COUNT].tolist()
    for explain in (False, True):
        model.recommend(users=[0], explain=explain)
        start = time.perf_counter()
        for user in users:
            model.recommend(users=[user], explain=explain)
        microseconds = (time.perf_counter() - start) / len(users) * 1e6
        print_row(f"`Model.recommend`{', with reasons' * explain}", f"{microseconds:,.0f} µs")
    print_row(
        f"HTTP with reasons, {_CONNECTION_COUNT} connections", _measure_http(path, user_count)
    )


def _measure_http(model_path, user_count):
    script, log = DATA_DIRECTORY / "users.lua", DATA_DIRECTORY / "server.log"
    script.write_text(
        'request = function() return wrk.format("GET", "/recommend?user=" .. '
        f"math.random({user_count}) - 1) end"
    )
    with services.run_process([HOWDAH, "serve", model_path, "--port", 0], log):
        port = services.wait_until(
            lambda: re.search(r"Serving at .*:(\d+)/", log.read_text()), "the server"
        )[1]
        services.wait_until(lambda: services.fetch_json(port, "/recommend?user=0"), "a first list")
        url = f"http://{services.HOST}:{port}"
        command = ["wrk", "-t1", f"-c{_CONNECTION_COUNT}", "--latency", "-s", script, url]
        for seconds in (_WARMUP_SECONDS, _LOAD_SECONDS):
            report = subprocess.check_output([*command, f"-d{seconds}s"], text=True)
    if "Non-2xx" in report or "errors" in report:
        sys.exit(report)
    rate = float(re.search(r"Requests/sec:\s+(\S+)", report)[1])
    return f"{rate:,.0f} requests a second, p99 {re.search(r'99%\s+(\S+)', report)[1]}"
