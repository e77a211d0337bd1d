"""Looking up one user's history."""

import numpy as np
import polars as pl

from howdah.core.errors import UnknownIdError
from howdah.core.ids import UNKNOWN_INDEX, normalize_id
from howdah.core.messages import quote_text
from howdah.core.sparse import Array
from howdah.core.types import Id
from howdah.data.partitioning import collect_partitions
from howdah.models.histories import Histories
from howdah.models.model import FittedModel


def find_history(model: FittedModel, user: Id) -> tuple[Array, Array | None]:
    """Return a user's items and, if the log had them, their values: the highest first."""
    user_id = normalize_id(user)

    def find_entries(histories: Histories) -> tuple[Array, Array | None] | str:
        index, (matrix, values, *_) = histories.users.get_index(user_id), histories.rows
        if index == UNKNOWN_INDEX:
            return histories.users.suggest_spelling([user_id])
        entries = slice(matrix.starts[index], matrix.stops[index])
        if not len(values):
            return matrix.columns[entries], None
        order = np.argsort(-values[entries], kind="stable")
        return matrix.columns[entries][order], values[entries][order]

    results = collect_partitions(model.histories, find_entries)
    if matches := [result for result in results if not isinstance(result, str)]:
        return matches[0]
    problem = f"The log has no user {quote_text(user_id)}."
    raise UnknownIdError(problem, max(map(str, results)), role="user", ids=[user_id])


def query_history(model: FittedModel, user: Id) -> pl.DataFrame:
    (items, values), parameters = find_history(model, user), model.parameters
    columns = {"item": parameters.items.typed.gather(items)}
    if values is not None:
        columns["value"] = pl.Series(values, nan_to_null=True)
    if parameters.catalog:
        columns["title"] = parameters.catalog.titles.gather(items)
    return pl.DataFrame(columns)
