"""Generate the inputs, run the selected suites, and print their tables in Markdown.

Inputs are cached in HOWDAH_BENCH_DIR, or else in the temporary directory. Together they take 9 GB.
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))  # for helpers.services

import databases
import features
import inputs
import kernels
import peers
import serving
import shapes
import spark

SUITES = {
    "peers": peers.compare_recommenders,
    "reading": peers.compare_reading,
    "databases": databases.compare_database_reading,
    "summaries": peers.compare_summaries,
    "shop": peers.compare_shop_queries,
    "measures": features.measure_similarities,
    "extras": features.measure_features,
    "growth": features.measure_growth,
    "startup": features.measure_startup,
    "shapes": shapes.measure_shapes,
    "kernels": kernels.measure_kernels,
    "vectors": kernels.compare_instruction_sets,
    "serve": serving.measure_serving,
    "spark": spark.compare_engines,
    "sql": spark.compare_spark_sql,
}


def main(arguments=None):
    listing = "\n".join(f"  {name:10} {suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"suites:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", choices=SUITES, metavar="SUITE", help="default: peers")
    parser.add_argument(
        "--inputs", nargs="+", help=f"any of {', '.join(inputs.PROFILES)}, or paths of logs"
    )
    parser.add_argument("--runs", type=int, default=3, help="runs of each command; default: 3")
    parser.add_argument("--seed", type=int, default=1, help="of the generated inputs; default: 1")
    parser.add_argument(
        "--scale", type=float, default=1, help="factor on the size of the generated inputs"
    )
    parser.add_argument("--chart", type=Path, help="write the ratios of `peers` to this SVG file")
    options = parser.parse_args(arguments)
    inputs.DATA_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name in options.suites or ["peers"]:
        SUITES[name](options)


if __name__ == "__main__":
    main()
