"""The held-out items that lists should contain. docs/evaluating.md gives the rules."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.compute.kernels.ranking import BROWSED, DISLIKED, SEEN
from howdah.core.errors import DataError
from howdah.core.ids import UNKNOWN_INDEX, IdMap, hash_pairs_to_uniform
from howdah.core.messages import MessageText, OptionRef
from howdah.core.options import ListMode, ListOptions, ModelOptions
from howdah.core.sparse import Array
from howdah.data.indexer import index_rows
from howdah.data.interactions import Interactions
from howdah.data.log_rows import LogRows
from howdah.data.splits import Split, reduce_rows
from howdah.models.histories import build_history_rows
from howdah.models.weighting import Weighting

# Below this share of users who can be scored, times do not order the rows within a session.
_MIN_ORDERED_SHARE = 0.1


class Task(NamedTuple):
    """What is predicted. It is the same for every model and baseline."""

    options: ModelOptions  # only `target_event` and `dislike_below`
    mode: ListMode
    liked_from: float | None = None
    seed: int = 0
    needs_times: bool = False  # even in a random split, for a half-life
    max_users: int | None = None
    listed_users: IdMap | None = None  # of stored lists; other unseen users get no history
    counts_unlisted_users: bool = False  # as 0, instead of leaving them out

    @classmethod
    def from_options(
        cls, options: ModelOptions, mode: ListMode, liked_from: float | None, seed: int
    ) -> Task:
        shared = ModelOptions(
            target_event=options.target_event, dislike_below=options.dislike_below
        )
        return cls(shared, mode, liked_from, seed, bool(options.half_life))

    def for_validation(self, max_users: int) -> Task:
        """Return the task for a split of the training rows."""
        return self._replace(
            seed=self.seed + 1, max_users=max_users, listed_users=None, counts_unlisted_users=False
        )

    def create_list_options(self, n: int) -> ListOptions:
        return ListOptions(n=n, horizon=self.mode.horizon, keep_seen=self.mode.allows_repeats)


class EmptyTruthError(DataError):
    """A split leaves nothing to predict."""


class GroundTruth(NamedTuple):
    """The targets of one split, with a row for each user who has any."""

    users: pl.Series  # ids
    is_unseen: Array  # whether the training part lacks the user
    has_list: Array  # false for a user without any history, who counts as 0
    items: IdMap  # those of the training part, then the others
    keys: Array  # sorted; the row << 32 | the item
    is_repeat: Array  # of each key
    histories: pl.DataFrame  # row, item, state, count and last_time
    start_rows: LogRows | None  # the histories of the unseen users
    omissions: Counter[str]  # the numbers of users and pairs that were left out, by reason


def mark_target_events(log: Interactions, task: Task) -> Array:
    """Of each of `log.rows`. All rows of a log without events are targets."""
    events, names = log.rows.events, task.options.target_event
    if events is None or names is None:
        return np.ones(len(log.rows), np.bool_)
    mask: Array = np.isin(log.metadata.event_names, list(names))[events]
    return mask


def mark_liked_entries(log: Interactions, weighting: Weighting, task: Task) -> Array:
    if not log.has_values:
        return np.ones(len(log), np.bool_)
    if task.liked_from is not None:
        return log.by_user.values >= np.float32(task.liked_from)
    return weighting.weigh_values(log.by_user.values)[0] > 0


def build_ground_truth(split: Split, weighting: Weighting, task: Task) -> GroundTruth:
    train, test = split
    if task.liked_from is not None and not test.has_values:
        raise DataError(t"{OptionRef('liked_from')} needs values, and the test rows have none.")
    is_unseen = train.users.get_indices(test.users.texts) == UNKNOWN_INDEX
    hint = train.users.suggest_spelling(test.users.texts.head(5).to_list()) * int(is_unseen.all())
    is_start = np.zeros(len(test.rows), np.bool_)
    if test.times is not None and is_unseen.any() and not hint:
        is_start = _mark_start_rows(test, is_unseen, task.seed)
    if task.listed_users is not None:
        is_listed = task.listed_users.get_indices(test.users.texts) != UNKNOWN_INDEX
        is_start &= np.repeat(is_listed, test.rows.by_user.lengths)
    has_list = ~is_unseen | np.logical_or.reduceat(is_start, test.rows.by_user.starts)
    if not has_list.any():
        raise EmptyTruthError(
            f"No user of the test rows is in the training rows, so no list can be scored.{hint}"
        )
    rows = LogRows.from_interactions(test)
    is_candidate = ~is_start & mark_target_events(test, task)
    is_candidate &= (has_list | task.counts_unlisted_users)[rows.user_indices]
    if not is_candidate.any():
        raise EmptyTruthError(t"No held-out row of a known user is a {OptionRef('target_event')}.")
    items = IdMap(pl.concat([train.items.texts, test.items.texts]).unique(maintain_order=True))
    logs = [train, *([index_rows(rows.select_rows(is_start))] if is_start.any() else [])]
    histories = pl.concat(_describe_pairs(log, test.users, items, weighting, task) for log in logs)
    omissions = Counter(users=int((~has_list).sum()))
    later = index_rows(rows.select_rows(is_candidate))
    targets = _select_targets(later, test.users, items, histories, weighting, task, omissions)
    users = np.unique(targets["user"].to_numpy())
    if not has_list[users].any():
        raise EmptyTruthError(_explain_empty_truth(task, omissions))
    if task.max_users:
        users = np.sort(np.random.default_rng(task.seed).permutation(users)[: task.max_users])
    user_rows = pl.DataFrame({"user": users, "row": np.arange(len(users))})
    targets = targets.join(user_rows, "user").sort("row", "item")
    return GroundTruth(
        test.users.texts.gather(users),
        is_unseen[users],
        has_list[users],
        items,
        targets["row"].to_numpy() << 32 | targets["item"].to_numpy(),
        targets["is_repeat"].to_numpy(),
        histories.join(user_rows, "user").drop("user"),
        rows.select_rows(is_start) if is_start.any() else None,
        omissions,
    )


def _mark_start_rows(test: Interactions, is_unseen: Array, seed: int) -> Array:
    """Mark the first half of the steps, rounded up, of each unseen user who has several."""
    matrix, times = test.rows.by_user, test.rows.times
    assert times is not None
    users, times = matrix.get_row_indices(), np.fmax(times, -np.inf)
    is_ordered = np.minimum.reduceat(times, matrix.starts) < np.maximum.reduceat(
        times, matrix.starts
    )
    tie_breakers = np.zeros(len(times))
    if (is_ordered | ~is_unseen).mean() < _MIN_ORDERED_SHARE:
        tie_breakers = hash_pairs_to_uniform(test.users.texts, test.items.texts, matrix, seed)
    order = np.lexsort((tie_breakers, times, users))  # which leaves `users` as it is
    times, tie_breakers = times[order], tie_breakers[order]
    steps = np.append(0, (times[1:] != times[:-1]) | (np.diff(tie_breakers) != 0)).cumsum()
    steps -= steps[matrix.starts][users]
    step_counts = steps[matrix.stops - 1] + 1
    start_counts = (step_counts + 1) // 2 * (is_unseen & (step_counts > 1))
    is_start = np.empty(len(order), np.bool_)
    is_start[order] = steps < start_counts[users]
    return is_start


def _index_pairs(log: Interactions, users: IdMap, items: IdMap) -> dict[str, Array]:
    return {
        "user": np.repeat(users.get_indices(log.users.texts), log.by_user.lengths),
        "item": items.get_indices(log.items.texts)[log.by_user.columns],
    }


def _describe_pairs(
    log: Interactions, users: IdMap, items: IdMap, weighting: Weighting, task: Task
) -> pl.DataFrame:
    """Return the entries of `users`. `count` is the number of rows with a target event."""
    rows = build_history_rows(log, weighting)
    counts = reduce_rows(log, np.add, mark_target_events(log, task).astype(np.int32))
    columns = _index_pairs(log, users, items) | {
        "state": rows.states.astype("u1") if len(rows.states) else np.full(len(log), SEEN, "u1"),
        "count": (counts * (rows.matrix.values > 0)).astype(np.int32),
        "last_time": np.zeros(len(log)) if log.times is None else np.fmax(log.times, -np.inf),
    }
    return pl.DataFrame(columns).filter(pl.col("user") != UNKNOWN_INDEX)


def _select_targets(
    later: Interactions,
    users: IdMap,
    items: IdMap,
    histories: pl.DataFrame,
    weighting: Weighting,
    task: Task,
    omissions: Counter[str],
) -> pl.DataFrame:
    """Return user, item and is_repeat, and add the other pairs of `later` to `omissions`."""
    times = later.rows.times
    first_times = np.zeros(len(later)) if times is None else reduce_rows(later, np.fmin, times)
    pairs = pl.DataFrame(_index_pairs(later, users, items) | {"time": np.fmin(first_times, np.inf)})
    liked = pairs.filter(mark_liked_entries(later, weighting, task))
    state = pl.col("state").fill_null(BROWSED)
    targets = liked.join(histories, ["user", "item"], "left").filter(
        state != DISLIKED if task.mode.allows_repeats else state == BROWSED
    )
    omissions.update(dislikes=len(pairs) - len(liked), seen=len(liked) - len(targets))
    if task.mode.horizon == "next":
        targets = targets.filter(pl.col("time") == pl.min("time").over("user"))
    return targets.select("user", "item", is_repeat=state == SEEN)


def _explain_empty_truth(task: Task, omissions: Counter[str]) -> MessageText:
    if task.liked_from is not None:
        option = OptionRef("liked_from", task.liked_from)
        return t"No held-out value of a known user reaches {option}."
    if not omissions["seen"]:
        return "Every held-out value is a dislike, so there is nothing to predict."
    hint = "" if task.mode.allows_repeats else t" {OptionRef('keep_seen', True)} scores repeats."
    return t"Every held-out pair is in the training rows too, so there is nothing to predict.{hint}"
