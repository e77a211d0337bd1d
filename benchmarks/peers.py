"""Howdah compared with other programs that do the same job."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import polars as pl
import shop
from inputs import DATA_DIRECTORY, ensure_log, ensure_shuffled, ensure_variant
from timing import (
    KNN_FLAGS,
    build_command,
    build_library_command,
    measure_commands,
    print_header,
    print_row,
)

SCRIPT_DIRECTORY = Path(__file__).with_name("peer_scripts")
KNN_PEERS = ("sparse_dot_topn", "similaripy", "implicit")
# Libraries break ties at the k-th neighbor differently, and sparse logs have many such ties.
_SCORE_TOLERANCES = {"songs": 0.05, "books": 0.25}
# `howdah.read` has no `binary` option, and would also parse the values and times.
_READ_SCRIPT = """
import sys
from howdah.core.options import ReadOptions
from howdah.data.log_loader import load_log
from howdah.engines.local import LocalEngine
load_log(LocalEngine(), sys.argv[1], ReadOptions(), binary=True, timed=False)
"""


@cache
def prepare_script(name):
    """Return the command that runs a peer's script, in its own environment if it declares one.

    This is the environment of `uv run`. Calling its interpreter keeps uv out of the peer's time.
    """
    script, uv = SCRIPT_DIRECTORY / name, [sys.executable, "-m", "uv", "--quiet"]
    if not script.read_text().startswith("# /// script"):
        return sys.executable, script
    subprocess.run([*uv, "sync", "--compile-bytecode", "--script", script], check=True)
    find_command = [sys.executable, "-m", "uv", "python", "find", "--script", script]
    return subprocess.check_output(find_command, text=True).strip(), script


def _build_peer_command(job, source, script="knn.py"):
    return [*prepare_script(script), job, source, DATA_DIRECTORY / f"{job}.tsv"]


def _read_output(name):
    path = DATA_DIRECTORY / f"{name}.tsv"
    return pl.read_csv(path, separator="\t", quote_char=None, infer_schema=False)


def _sum_scores(name):
    return _read_output(name)["score"].cast(float).sum()


def compare_recommenders(options):
    """The whole job, file to file, compared with the fastest of three libraries."""
    columns = "input", "fastest peer", "our `knn`", "ratio", "our default", "ratio"
    print_header("Compared with the fastest peer", *columns)
    ratios_by_input = {}
    for name in options.inputs or ("100k", "1m", "books", "songs", "movies"):
        source = ensure_log(name, options)
        commands = {
            "knn": build_command("recommend", source, *KNN_FLAGS, output="knn.tsv"),
            "default": build_command("recommend", source),
        }
        # Two peers are far slower on large logs, so one run identifies the fastest.
        peer_commands = {peer: _build_peer_command(peer, source) for peer in KNN_PEERS}
        results = measure_commands(peer_commands, 1)
        peer = min(results, key=results.get)
        repeated = {peer: peer_commands[peer]} if options.runs > 1 else {}
        results |= measure_commands(repeated | commands, options.runs)
        score_ratio = _sum_scores("knn") / _sum_scores(peer)
        if abs(score_ratio - 1) > _SCORE_TOLERANCES.get(name, 0.01):
            sys.exit(f"{name}: the sum of Howdah's scores is {score_ratio:.3f} times {peer}'s.")
        ratios = {job: results[peer].seconds / results[job].seconds for job in commands}
        ratios_by_input[Path(name).name] = list(ratios.values())
        cells = (cell for job in commands for cell in (results[job], f"{ratios[job]:.1f}x"))
        print_row(Path(name).name, f"{peer} {results[peer]}", *cells)
    if options.chart:
        options.chart.write_text(render_chart(ratios_by_input))


def render_chart(ratios_by_input):
    unit = 480 / max(map(max, ratios_by_input.values()))
    left, height = 90, 46 * len(ratios_by_input) + 50
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 {height}" width="640" '
        'font-family="sans-serif" font-size="13" fill="#26211d">',
        f'<rect width="640" height="{height}" rx="8" fill="#fbf9f6"/>',
    ]
    for series, (label, color) in enumerate((("knn", "#b4451f"), ("default model", "#e29a3b"))):
        x = left + 220 + 80 * series
        elements += [
            f'<rect x="{x}" y="12" width="11" height="11" fill="{color}"/>',
            f'<text x="{x + 16}" y="22">{label}</text>',
        ]
        for row, ratios in enumerate(ratios_by_input.values()):
            y, width = 40 + 46 * row + 18 * series, ratios[series] * unit
            label_x = left + max(width, unit) + 6
            elements += [
                f'<rect x="{left}" y="{y}" width="{width:.0f}" height="16" fill="{color}"/>',
                f'<text x="{label_x:.0f}" y="{y + 13}">{ratios[series]:.1f}x</text>',
            ]
    elements += [
        f'<text x="{left - 8}" y="{62 + 46 * row}" text-anchor="end">{name}</text>'
        for row, name in enumerate(ratios_by_input)
    ]
    elements += [
        f'<path d="M{left + unit:.0f} 28V{height - 8}" stroke="#26211d" stroke-dasharray="3"/>',
        f'<text x="{left + unit:.0f}" y="22" text-anchor="middle">fastest peer</text>',
    ]
    return "\n".join([*elements, "</svg>\n"])


def _ensure_dialect_variants(source):
    def join_with_colons(frame):
        return frame.select(pl.concat_str(pl.all(), separator="::"))

    latin_path = DATA_DIRECTORY / f"{source.stem}.latin"
    if not latin_path.exists():  # a non-ASCII byte on about one line in a thousand
        latin_path.write_bytes(source.read_bytes().replace(b"777\n", b"777\xe9\n"))
    return {
        "clean": source,
        "quoted": ensure_variant(
            source, "quoted", lambda frame: frame, separator=";", quote_style="always"
        ),
        "`::`": ensure_variant(
            source, "colons", join_with_colons, separator=":", quote_style="never"
        ),
        "Latin-1": latin_path,
    }


def compare_reading(options):
    """Reading and indexing as under --binary, compared with the peers' script."""
    print_header("Reading and indexing", "input", "the peers' script", "Howdah", "ratio")
    for name in options.inputs or ("songs", "movies"):
        source = ensure_log(name, options)
        commands = {"peer": _build_peer_command("read", source)} | {
            label: [sys.executable, "-c", _READ_SCRIPT, path]
            for label, path in _ensure_dialect_variants(source).items()
        }
        results = measure_commands(commands, options.runs)
        peer = results.pop("peer")
        for label, result in results.items():
            ratio = f"{peer.seconds / result.seconds:.2f}x"
            print_row(f"{name}, {label}", peer if label == "clean" else "", result, ratio)


def compare_summaries(options):
    """`count` and `tags` compared with one Polars query each, and `count` with mrjob."""
    print_header("Summaries", "job", "peer", "Howdah", "relative time", "library")
    source = ensure_log("movies", options)
    tags = pl.format("tag {}", (pl.col("user").hash() % 40 + pl.col("item").hash() % 3000))
    tagged = ensure_variant(source, "tags", lambda frame: frame.with_columns(value=tags))
    mixed_tags = pl.when(tags.hash() % 300 == 0).then(pl.format("café, {}", tags)).otherwise(tags)
    exported = ensure_variant(
        source,
        "export",
        lambda frame: frame.select("user", "item", mixed_tags.alias("tag"), "time"),
        separator=",",
        include_header=True,
        line_terminator="\r\n",
    )
    for job, path, label in (
        ("count", source, "movies"),
        ("count", ensure_shuffled(source), "movies shuffled"),
        ("count", ensure_log("songs", options), "songs"),
        ("tags", tagged, "movies"),
        ("count", exported, "movies as a CSV export"),
        ("tags", exported, "movies as a CSV export"),
    ):
        commands = {
            "peer": _build_peer_command(job, path, "polars_summaries.py"),
            "command": build_command(job, path),
            "library": build_library_command(job, path),
        }
        peer, *results = measure_commands(commands, options.runs).values()
        if _read_output(job).rows() != _read_output("out").rows():
            sys.exit(f"{job}, {label}: the result differs from Polars'.")
        ratios = (f"{result.seconds / peer.seconds:.2f}x" for result in results)
        print_row(f"`{job}`, {label}; Polars", peer, results[0], *ratios)
    _compare_mrjob(ensure_log("1m", options))


def compare_shop_queries(options):
    """`together` compared with mlxtend and two self-joins, and the latency of a shop's queries."""
    shop.compare_together(options, prepare_script("pair_rules.py"))
    shop.measure_latencies(options)


def _compare_mrjob(source):
    commands = {
        "peer": [*prepare_script("mrjob_count.py"), "--quiet", source],
        "command": build_command("count", source, "--format", "mrjob"),
    }
    peer, result = measure_commands(commands, 1).values()
    lines = (DATA_DIRECTORY / "out.tsv").read_text().splitlines()
    if sorted(peer.output.splitlines()) != sorted(lines):
        sys.exit("count: the result differs from mrjob's.")
    print_row("`count`, 1m; mrjob", peer, result, f"{result.seconds / peer.seconds:.2f}x", "")
