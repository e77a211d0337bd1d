"""The likely cause of lists that hold nothing but fill."""

from operator import add

import numpy as np

from howdah.core.messages import MessageText, OptionRef
from howdah.models.model import FittedModel


def diagnose_pure_fill(model: FittedModel) -> MessageText:
    parameters = model.parameters
    entry_count, liked_count = model.histories.aggregate(
        lambda part: np.array([(w := part.rows.matrix.values).size, np.count_nonzero(w)]), add
    )
    item_count = len(parameters.items)
    if liked_count < entry_count / 2:
        return t"Most values count as no like. Check {OptionRef('value_column')}."
    if entry_count < 1.5 * model.user_count:
        return (
            t"Most users have one item, so the user column may hold row or order numbers. "
            t"Check {OptionRef('user_column')}."
        )
    if entry_count < 1.5 * item_count:
        return (
            t"Most items have one user, so the item column may hold row numbers or times. "
            t"Check {OptionRef('item_column')}."
        )
    if entry_count > item_count * model.user_count / 2:
        return (
            t"Users have most of the {item_count:,} items, so the item column may hold event types "
            t"or categories. Check {OptionRef('item_column')}."
        )
    return "Users share few items. Check the columns with howdah inspect."
