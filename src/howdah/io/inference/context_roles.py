"""Inferring the time, value, event and tag columns, once the ids are known."""

import re

from howdah.core.messages import OptionRef
from howdah.io.inference import column_content as content
from howdah.io.inference import vocabulary
from howdah.io.inference.column_names import (
    Role,
    has_word,
    is_amount,
    is_known_name,
    is_placeholder,
    match_name,
    rank_name,
    split_name,
)
from howdah.io.inference.role_assignment import RoleAssignment, describe_column, refer_to_column
from howdah.io.inference.sample import ColumnProfile, match_column_names

_VALUE_INDEX = 2  # as in user, item, value
_RESEMBLES_CODES = "its numbers resemble codes or sizes"
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?")
_TIME_OF_DAY_NAME = "(?:event|order|invoice|purchase|transaction)?time|timeofday|uhrzeit|heure|hora"


def assign_context_roles(state: RoleAssignment) -> None:
    if "time" not in state.columns and "position" not in state.columns:
        _assign_time(state)
    if "value" not in state.columns:
        _assign_value_by_name(state)
    if not state.has_names and "value" not in (*state.columns, *state.conflicts):
        _assign_value_by_position(state)
    for role in ("tag", "event"):
        matches = sorted(match_column_names(role, state.unassigned), key=lambda c: c.name)
        if len(matches) > 1 and role in state.required_roles and role not in state.columns:
            raise state.create_ambiguity_error(role, matches)
        state.assign_first(role, matches, "name")
    if "tag" in state.required_roles:
        state.assign_first("tag", (c for c in state.unassigned if c.cell_type == "text"), "content")
    state.assign_first("event", filter(content.has_event_types, state.unassigned), "content")
    if not state.has_names:
        texts = (c for c in _get_columns_after_item(state) if c.cell_type == "text")
        categories = (c for c in texts if len(c.distinct_cells) <= content.MAX_CATEGORY_COUNT)
        state.assign_first("event", categories, "content")


def find_possible_rating(state: RoleAssignment) -> ColumnProfile | None:
    """Return an unread column that has the cells of a rating, and a name that means nothing."""
    if "value" in state.columns or "value" in state.conflicts:
        return None
    candidates = (
        column
        for column in state.unassigned
        if content.is_rating_scale(column)
        and len(column.distinct_cells) > 2
        and not (is_known_name(column.name) or _has_attribute_name(column))
        and not content.is_position_in(column, state.get_profile("user"))
    )
    return next(candidates, None)


def _has_attribute_name(column: ColumnProfile) -> bool:
    return has_word(f"{vocabulary.ATTRIBUTE_WORDS}|{vocabulary.ID_WORDS}", column.name)


def _get_columns_after_item(state: RoleAssignment) -> list[ColumnProfile]:
    indices = [state.columns[role].index for role in ("user", "item") if role in state.columns]
    return [column for column in state.unassigned if column.index > max(indices, default=0)]


def _assign_time(state: RoleAssignment) -> None:
    candidates = [c for c in state.unassigned if _is_time_candidate(state, c)]
    if named := match_column_names("time", candidates):
        candidates = named
    if not state.has_names:
        state.assign_first("time", candidates, "content")
    elif candidates:  # the order of the columns must not matter
        best = min(candidates, key=lambda column: (-len(column.cells), column.name))
        state.assign_role("time", best, "name" if named else "content")
    else:
        _assign_date_parts(state)
    time = state.get_profile("time")
    if time and time.cell_type == "date" and not any(":" in cell for cell in time.cells):
        for column in state.unassigned:
            is_named = not state.has_names or match_name(_TIME_OF_DAY_NAME, column.name)
            if is_named and column.cells and all(map(_TIME_OF_DAY.fullmatch, column.cells)):
                state.time_parts = {"date": time.index, "clock": column.index}


def _is_time_candidate(state: RoleAssignment, column: ColumnProfile) -> bool:
    rank = rank_name("time", column.name)
    if rank == 0 or match_name("date", column.name):  # any number orders the rows
        return column.cell_type != "text"
    if not state.has_names:
        return content.has_times(column)
    if rank is None:
        is_time = content.has_recent_times(column) and not _has_attribute_name(column)
    else:
        is_time = content.has_times(column, is_named=True) or (rank == 1 and not column.cells)
    objection = None
    if is_time and rank != 1:
        if re.search(vocabulary.ATTRIBUTE_DATE_WORDS, "".join(split_name(column.name))):
            objection = "it is a date of the user or the item"
        elif content.is_key_attribute(column, state.get_profile("item")):
            objection = "each item has one date"
    return is_time and state.check_candidate("time", column, objection)


def _assign_date_parts(state: RoleAssignment) -> None:
    """Combine the columns year, month and day, and any of hour, minute and second."""
    parts = {
        part: column
        for part, pattern in vocabulary.DATE_PART_WORDS.items()
        for column in state.unassigned
        if match_name(f"(?:date|order|event|time)?(?:{pattern})", column.name)
    }
    if parts.keys() >= {"year", "month", "day"} and parts["day"].numbers and parts["year"].numbers:
        state.assign_role("time", parts["year"], "name")
        state.time_parts = {part: column.index for part, column in parts.items()}


def _assign_value_by_name(state: RoleAssignment) -> None:
    """Under a header, a position is no evidence: a third column is as often a size or a code."""
    columns = state.unassigned
    named = [
        column
        for column in columns
        if rank_name("value", column.name) is not None
        and state.check_candidate("value", column, _find_named_value_objection(state, column))
    ]
    matches = (
        match_column_names("value", named)
        or match_column_names("scale", filter(_has_rating_steps, columns))
        or match_column_names("flag", (column for column in columns if column.is_boolean))
    )
    if len(matches) > 1:
        item = state.get_profile("item")
        matches = [c for c in matches if not content.is_key_attribute(c, item)] or matches
        matches = [c for c in matches if match_name("ratings?|quantity", c.name)] or matches
    if len(matches) > 1:
        state.conflicts["value"] = state.create_ambiguity_error("value", matches)
    else:
        state.assign_first("value", matches, "name")


def _has_rating_steps(column: ColumnProfile) -> bool:
    return content.is_rating_scale(column) and all((2 * n).is_integer() for n in column.numbers)


def _find_named_value_objection(state: RoleAssignment, column: ColumnProfile) -> str | None:
    if match_name("ratings?|quantity", column.name):  # invalid cells are then an error
        return None
    if column.cell_type in ("text", "date") and not column.is_boolean:
        has_digits = column.cell_type == "text" and any(map(str.isdigit, column.cells[0][:2]))
        return None if has_digits else "its cells are not numbers"
    item = state.get_profile("item")
    if not is_amount(column.name) and content.is_key_attribute(column, item):
        return "each item has one such number"
    return None


def _assign_value_by_position(state: RoleAssignment) -> None:
    columns = _get_columns_after_item(state)
    columns = [column for column in columns if is_placeholder(column.name)]
    numeric = [column for column in columns if column.cell_type == "number" or column.is_boolean]
    if not numeric:
        if state.sample.column_count == _VALUE_INDEX + 1:  # a later row may have a value
            empty = (c for c in columns if c.index == _VALUE_INDEX and c.cell_type == "empty")
            state.assign_first("value", empty, "position")
    elif state.options.layout != "rows" and (doubt := _find_value_doubt(state, numeric[0])):
        others = [column for column in numeric[1:] if not _find_value_doubt(state, column)]
        suggestions = [[refer_to_column("value", c)] for c in (*others[:2], numeric[0])]
        item = state.get_profile("item")
        if item and not others and doubt == _RESEMBLES_CODES:  # as in order, user, item
            suggestions += [[refer_to_column("user", item), refer_to_column("item", numeric[0])]]
        state.conflicts["value"] = state.create_error(
            f"{describe_column(numeric[0])} is in the position of the value, but {doubt}",
            [[OptionRef("value_column", "none")], *suggestions],
        )
    else:
        state.assign_role("value", numeric[0], "content")


def _find_value_doubt(state: RoleAssignment, column: ColumnProfile) -> str | None:
    if content.is_position_in(column, state.get_profile("user")):
        return "it numbers the rows of each user"
    is_scale = content.is_rating_scale(column)  # a user may give one rating to everything
    roles: tuple[Role, ...] = ("item",) if is_scale else ("item", "user")
    for role in roles:
        if content.is_key_attribute(column, state.get_profile(role)):
            return f"each {role} has one such number, like a category or a code"
    return _RESEMBLES_CODES if content.has_codes(column) else None
