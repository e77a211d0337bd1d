"""Synthetic logs with the size, skew and ids of public ones. They measure speed, not quality."""

import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

DATA_DIRECTORY = Path(
    os.environ.get("HOWDAH_BENCH_DIR") or Path(tempfile.gettempdir(), "howdah-bench")
)
_MIN_USER_COUNT, _MIN_ITEM_COUNT = 100, 500  # under --scale


@dataclass(frozen=True)
class LogProfile:
    user_count: int
    item_count: int
    samples_per_user: tuple[int, float, float, int]  # minimum, log-normal mu and sigma, maximum
    offset: float  # the popularity of rank r is (r + offset) ** -slope
    slope: float
    topic_count: int
    has_text_ids: bool

    def scale_size(self, factor):
        return replace(
            self,
            user_count=max(round(self.user_count * factor), _MIN_USER_COUNT),
            item_count=max(round(self.item_count * factor), _MIN_ITEM_COUNT),
        )


_SONGS = LogProfile(1_019_318, 384_546, (10, 3.10, 1.12, 4_400), 60, 0.92, 400, True)
PROFILES = {
    "100k": LogProfile(943, 1_682, (22, 4.0, 1.1, 900), 250, 1.9, 12, False),
    "1m": LogProfile(6_040, 3_706, (22, 4.5, 1.1, 3_000), 400, 1.9, 18, False),
    "movies": LogProfile(162_541, 59_047, (22, 4.22, 1.31, 30_000), 900, 2.6, 24, False),
    "songs": replace(_SONGS, user_count=101_932),
    "songs-full": _SONGS,
    "books": LogProfile(105_283, 460_000, (1, -0.25, 2.27, 13_600), 30, 0.72, 60, True),
}


def _generate_pairs(profile, rng):
    user_count, item_count, topic_count = (
        profile.user_count,
        profile.item_count,
        profile.topic_count,
    )
    minimum, mu, sigma, maximum = profile.samples_per_user
    lengths = np.minimum(minimum + rng.lognormal(mu, sigma, user_count), maximum).astype(np.int64)
    user = np.repeat(np.arange(user_count, dtype=np.int32), lengths)
    # A larger offset flattens the distribution, so very active users have more rare items.
    offset, power = (profile.offset * np.maximum(1, lengths / 400))[user], 1 - profile.slope
    low, high = offset**power, (offset + item_count) ** power
    rank = ((low + rng.random(len(user)) * (high - low)) ** (1 / power) - offset).astype(np.int64)
    topic = rng.integers(topic_count, size=(user_count, 3))[user, rng.integers(3, size=len(user))]
    rank = np.where(rng.random(len(user)) < 0.45, rank - rank % topic_count + topic, rank)
    item = rng.permutation(item_count).astype(np.int32)[np.clip(rank, 0, item_count - 1)]
    return pl.DataFrame({"user": user, "item": item}).unique(maintain_order=True)


def _generate_hex_ids(count, prefix, length, rng):
    digits = rng.bytes(count * length // 2).hex()
    return pl.Series([prefix + digits[i : i + length] for i in range(0, len(digits), length)])


def _generate_log(profile, seed):
    rng = np.random.default_rng(seed)
    user, item = _generate_pairs(profile, rng)
    value = rng.binomial(9, 0.67, len(user)) / 2 + 0.5
    if profile.has_text_ids:
        user = _generate_hex_ids(profile.user_count, "u", 40, rng).gather(user)
        item = _generate_hex_ids(profile.item_count, "SO", 16, rng).gather(item)
        value = rng.geometric(0.4, len(user))
    time = rng.integers(800_000_000, 1_600_000_000, len(user))
    return pl.DataFrame({"user": user, "item": item, "value": value, "time": time})


def ensure_file(name, create_frame, **csv_options):
    """Return a path in DATA_DIRECTORY. If the file is missing, write `create_frame()` to it."""
    path = DATA_DIRECTORY / name
    if not path.exists():
        partial_path = path.with_suffix(".partial")
        csv_options = {"separator": "\t", "include_header": False} | csv_options
        with partial_path.open("wb") as file:
            create_frame().write_csv(file, **csv_options)
            os.fsync(file)  # otherwise the write-back would slow the first timed job
        partial_path.rename(path)
    return path


def ensure_log(name, options):
    """Return a TSV file of user, item, value and time. `name` is a key of PROFILES, or a path."""
    if name not in PROFILES:
        return Path(name)
    suffix = "" if options.scale == 1 else f"-x{options.scale:g}"
    profile = PROFILES[name].scale_size(options.scale)
    return ensure_file(
        f"{name}-{options.seed}{suffix}.tsv", lambda: _generate_log(profile, options.seed)
    )


def _read_log(path):
    schema = dict.fromkeys(["user", "item", "value", "time"], pl.String)
    return pl.read_csv(path, separator="\t", has_header=False, schema=schema)


def ensure_variant(source, label, transform, **csv_options):
    return ensure_file(
        f"{source.stem}-{label}.txt", lambda: transform(_read_log(source)), **csv_options
    )


def ensure_shuffled(source):
    return ensure_variant(
        source, "shuffled", lambda frame: frame.sample(fraction=1, shuffle=True, seed=1)
    )
