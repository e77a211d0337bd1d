"""Paths of the example data, and builders of test inputs."""

from pathlib import Path

import numpy as np
import polars as pl

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
RATINGS, FILMS, TAGS = (ROOT / "examples" / f"{name}.csv" for name in ("ratings", "films", "tags"))
ID_SPELLINGS = ["7", "07", "+7", " 7", " 07", "7 ", "0", "00", "-0", "-7", "7.0", "4294967296", "x"]


def write_file(name, content, encoding="utf-8"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def create_random_log(seed, users=60, items=40, rows=700, values=(3, 3.5, 4, 4.5, 5), text=False):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "user": (users * rng.random(rows) ** 1.5).astype(int),
            "item": (items * rng.random(rows) ** 2).astype(int),
            "rating": rng.choice(values, rows).astype(float),
        }
    ).unique(["user", "item"], maintain_order=True)
    if text:
        return frame.with_columns(user=pl.format("u{}", "user"), item=pl.format("i{}", "item"))
    return frame


def create_untidy_log(text_ids=False):
    """Return a timed log with repeats, missing values and dislikes."""
    parts = (create_random_log(seed, 80, 120, 600, (-1, 0, 1, 2, 5), text_ids) for seed in (1, 2))
    frame = pl.concat(parts).with_row_index("time")
    return frame.with_columns(
        pl.when(pl.col("time") % 17 > 0).then("rating"), pl.col("time") * 7919 % 500
    )
