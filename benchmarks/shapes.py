"""Inputs on which a naive algorithm is quadratic. Linear time gives a ratio of 10 or less."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from inputs import DATA_DIRECTORY
from timing import build_command, measure_commands, print_header, print_row

_SIZE_FACTOR = 10


def _write_table(path, **columns):
    pl.DataFrame(columns).write_csv(path)
    return path


def _prepare_common_item(directory, user_count, rng):
    """Every user has item 0, and one of `user_count` / 10 others."""
    others = rng.integers(1, user_count // 10 + 1, user_count)
    users, items = np.tile(np.arange(user_count), 2), np.append(np.zeros_like(others), others)
    return build_command("recommend", _write_table(directory / "log.csv", user=users, item=items))


def _prepare_long_history(directory, item_count, rng):
    """User 0 has every item, and `item_count` / 5 other users have five items each."""
    users = np.append(np.zeros(item_count, int), np.arange(item_count) // 5 + 1)
    items = np.append(np.arange(item_count), rng.integers(item_count, size=item_count))
    log = _write_table(directory / "log.csv", user=users, item=items)
    return build_command("recommend", log, "--model", "knn")


def _prepare_few_categories(directory, item_count, rng):
    """Three categories and a cap of one cannot fill a list of ten. Each user has 20 items."""
    users, ids = np.repeat(np.arange(item_count), 20), pl.Series(np.arange(item_count))
    items = (item_count * rng.random(len(users)) ** 2).astype(int)
    log = _write_table(directory / "log.csv", user=users, item=items)
    titles, genres = "Title " + ids.cast(str), "genre " + (ids % 3).cast(str)
    catalog = _write_table(directory / "catalog.csv", item=ids, title=titles, genre=genres)
    return build_command("recommend", log, "-n", 10, "--catalog", catalog, "--max-per-category", 1)


def _prepare_small_files(directory, file_count, rng):
    for index in range(file_count):
        rows = "".join(f"{user},{item}\n" for user, item in rng.integers(1000, size=(10, 2)))
        (directory / f"{index}.csv").write_text(f"user,item\n{rows}")
    return build_command("count", directory)


# The label, the base size N, and the function that writes the input and returns the command.
_SHAPES = (
    ("N users share one item", 100_000, _prepare_common_item),
    ("`knn`, one user with N items", 200_000, _prepare_long_history),
    ("`--max-per-category`, N items in 3 categories", 20_000, _prepare_few_categories),
    ("`count`, N files of 10 rows", 5_000, _prepare_small_files),
)


def measure_shapes(options):
    """Four worst-case input shapes, each at one and at ten times its base size."""
    print_header("Worst-case shapes", "shape", "N", "size N", f"size {_SIZE_FACTOR}N", "ratio")
    rng = np.random.default_rng(options.seed)
    for label, full_size, prepare_job in _SHAPES:
        base_size, commands = max(round(full_size * options.scale), 10), {}
        with tempfile.TemporaryDirectory(dir=DATA_DIRECTORY) as root:
            for size in (base_size, _SIZE_FACTOR * base_size):
                (directory := Path(root, str(size))).mkdir()
                commands[size] = prepare_job(directory, size, rng)
            small, large = measure_commands(commands, options.runs).values()
        print_row(label, f"{base_size:,}", small, large, f"{large.seconds / small.seconds:.1f}x")
