"""Logs whose order carries a signal, and plain references for what `blend` computes from them."""

from collections import defaultdict

import numpy as np
import polars as pl

from helpers.dense import get_item_indices, to_dense

FIRST_TIME, DAY = 1_700_000_000, 86400


def create_ordered_log(seed, users=300, items=60, max_steps=14):
    """Item i tends to be followed by i + 1, later users start at later items, and some repeat."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        start = rng.random()
        item, time, history = (
            int(items * (start + rng.random()) / 2),
            FIRST_TIME + start * 90 * DAY,
            [],
        )
        for _ in range(rng.integers(1, max_steps)):
            time, draw = int(time + rng.integers(1, 6 * DAY)), rng.random()
            item = (item + 1) % items if draw < 0.7 else int(rng.integers(items))
            basket = {item, *rng.integers(items, size=rng.poisson(0.3)).tolist()}
            basket |= {history[0]} if history and rng.random() < 0.3 else set()
            history += sorted(basket)
            rows += [(user, i, time, "buy" if rng.random() < 0.4 else "view") for i in basket]
    return pl.DataFrame(rows, ["user", "item", "time", "event"], orient="row")


def group_steps(frame, model):
    """Return each user's steps, oldest first, as lists of (item index, event)."""
    indices, steps = get_item_indices(model), defaultdict(lambda: defaultdict(list))
    for user, item, time, event in (
        frame.sort("time").select("user", "item", "time", "event").rows()
    ):
        steps[user][time].append((indices[str(item)], event))
    return {user: list(by_time.values()) for user, by_time in steps.items()}


def get_dense_matrices(model):
    item_count = len(get_item_indices(model))
    return to_dense(model._fitted.ranker.value.weights, item_count).reshape(-1, *[item_count] * 2)


def compute_transitions(steps_by_user, item_count):
    counts, user_counts = np.zeros((item_count, item_count)), np.zeros(item_count)
    for steps in steps_by_user.values():
        user_counts[list({item for step in steps for item, _ in step})] += 1
        for index, step in enumerate(steps):
            for gap, later in enumerate(steps[index + 1 : index + 11]):
                for source, _ in step:
                    for follower, _ in later:
                        counts[source, follower] += 0.75**gap / (len(step) * len(later)) ** 0.5
    np.fill_diagonal(counts, 0)
    return np.log1p(counts / 5) * np.outer((user_counts + 5) ** -0.35, (user_counts + 5) ** -0.2)


def compute_bases(steps, item_count, event_kinds):
    """Return the rows all, slow, fast, slow count, fast count, and one for each event kind."""
    bases = np.zeros((5 + len(set(event_kinds.values())), item_count))
    for age, step in enumerate(reversed(steps)):
        for item, event in step:
            bases[0, item] = 1
            bases[[1, 3], item] += 0.9**age * (age < 38)
            bases[[2, 4], item] += 0.6**age * (age < 8)
            if event_kinds:
                bases[5 + event_kinds[event], item] = 1
    norms = np.maximum(np.linalg.norm(bases, axis=1, keepdims=True), 1e-9)
    norms[3:5] = 1
    return bases / norms
