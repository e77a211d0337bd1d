"""A shop whose users keep to one topic, and whose catalog has items that nobody has bought."""

import numpy as np
import polars as pl

TOPIC_COUNT = 6
NEW_ITEMS = list(range(150, 180))


def create_shop(*, is_timed=False):
    """Return a log and a catalog. A user's or item's topic is its id modulo TOPIC_COUNT."""
    random = np.random.default_rng(0)
    users = np.arange(240).repeat(7)
    ranks = (25 * random.random(len(users)) ** 2.5).astype(int)
    topics = np.where(random.random(len(users)) < 0.9, users, users // TOPIC_COUNT) % TOPIC_COUNT
    log = pl.DataFrame({"user": users, "item": ranks * TOPIC_COUNT + topics})
    if is_timed:
        log = log.with_columns(timestamp=1_700_000_000 + 3600 * random.permutation(len(users)))
    words = [
        [f"topic{item % TOPIC_COUNT}term{term}" for term in random.integers(5, size=4)]
        + [f"term{term}" for term in random.integers(40, size=4)]
        + ["shared"]
        for item in range(180)
    ]
    titles = [f"Product {item}" for item in range(180)]
    catalog = pl.DataFrame({"item": range(180), "title": titles, "text": map(" ".join, words)})
    return log.unique(["user", "item"], maintain_order=True, keep="first"), catalog
