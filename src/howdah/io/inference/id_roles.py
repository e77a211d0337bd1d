"""Inferring the user, item and basket columns. The cells must agree with a name or position."""

from itertools import permutations

from howdah.core.errors import DataError
from howdah.core.messages import OptionRef, quote_text
from howdah.io.inference import column_content as content
from howdah.io.inference import vocabulary
from howdah.io.inference.column_names import NamedRole, Role, has_word, match_name, rank_name
from howdah.io.inference.role_assignment import RoleAssignment, describe_column, refer_to_column
from howdah.io.inference.sample import ColumnProfile, match_column_names

_USER_AND_ITEM: tuple[Role, ...] = ("user", "item")
_NAMED_ROLES: tuple[NamedRole, ...] = (
    "user",
    "item",
    "basket",
    "value",
    "time",
    "event",
    "tag",
    "category",
)
_ROW_NUMBER_NAME = r"|unnamed0?|index|row(?:id|num|number|names?)?|indexlevel0"
_MIN_NAMED_ROWS = 10  # a shorter table is read by position under any header
_MAX_POSITIONAL_COLUMNS = 4
_MIN_MATRIX_COLUMNS = 8


def assign_id_roles(state: RoleAssignment) -> None:
    _assign_by_name(state)
    if state.has_names:
        _assign_by_format(state)
        _assign_by_elimination(state)
    is_tiny = len(state.sample.rows) < _MIN_NAMED_ROWS
    is_narrow = len(state.unassigned) <= _MAX_POSITIONAL_COLUMNS + (not state.has_names)
    if not any((state.sample.header or [])[:2]) or (is_narrow and (is_tiny or not state.has_names)):
        _assign_by_position(state)
    if "basket" in state.required_roles and "user" in state.columns:
        state.columns.setdefault("basket", state.columns["user"])


def create_missing_id_error(state: RoleAssignment, role: Role) -> DataError:
    """Suggest the pairs of columns whose cells can be ids."""
    missing = [role]
    missing += (r for r in _USER_AND_ITEM if r in state.required_roles and r not in state.columns)
    missing = list(dict.fromkeys(missing))
    candidates = [column for column in state.unassigned if _is_unnamed_id(column)]
    scales = [c for c in state.unassigned if content.is_rating_scale(c) or c.is_boolean]
    is_wide = min(len(scales), len(state.sample.rows)) > _MAX_POSITIONAL_COLUMNS
    candidates = [column for column in candidates if not (is_wide and column in scales)]
    repeating = [column for column in candidates if not content.is_unique(column)]
    problem = f"found no {' or '.join(f'{role} column' for role in missing)}"
    if candidates and not repeating:
        problem += ". No id repeats, as in a catalog or the export of one user"
    suggestions = [
        list(map(refer_to_column, missing, columns, strict=True))
        for columns in permutations(repeating[:4], len(missing))
    ]
    suggestions = suggestions or [[OptionRef(f"{role}_column", "COLUMN") for role in missing]]
    if is_wide and "item" in missing:
        suggestions.insert(0, [OptionRef("layout", "matrix")])
    return state.create_error(problem, suggestions)


def _find_objection(column: ColumnProfile) -> str | None:
    """Return why the cells of `column` cannot be ids."""
    if column.cell_type == "date":
        return "its cells are dates"
    if len(column.cells) < content.MIN_EVIDENCE_ROWS:
        return None
    if content.has_fractions(column):
        return "its cells are fractions"
    if column.is_boolean and content.is_category(column):
        return "its cells are booleans"
    return "its cells are event types" if content.has_event_types(column) else None


def _assign_by_name(state: RoleAssignment) -> None:
    for role in ("user", "item", "basket"):
        if role in state.columns:
            continue
        # A name such as user_id is conclusive. One such as member or page may be an attribute.
        candidates = [
            column
            for column in state.unassigned
            if (rank := rank_name(role, column.name)) is not None
            and (
                (role != "basket" and (rank == 0 or match_name(role, column.name)))
                or state.check_candidate(role, column, _find_objection(column))
            )
        ]
        matches = match_column_names(role, candidates)
        if len(matches) == 1:
            state.assign_role(role, matches[0], "name")
        elif matches:
            state.conflicts[role] = state.create_ambiguity_error(role, matches)
    basket, item = state.get_profile("basket"), state.get_profile("item")
    if not basket or "user" in state.columns or "user" in state.conflicts:
        return
    has_lists = item is not None and content.infer_list_separator(item, True) is not None
    objection = "no two rows have the same one" if content.is_unique(basket) else None
    needs_user = "user" in state.required_roles or "basket" not in state.required_roles
    if needs_user and state.check_candidate("user", basket, None if has_lists else objection):
        state.columns["user"] = state.columns["basket"]
        if state.columns["basket"].evidence != "option":
            del state.columns["basket"]


def _get_missing_roles(state: RoleAssignment) -> list[Role]:
    return [r for r in _USER_AND_ITEM if r not in state.columns and r not in state.conflicts]


def _has_other_meaning(name: str) -> bool:
    has_role = any(rank_name(role, name) is not None for role in _NAMED_ROLES)
    return has_role or has_word(vocabulary.ATTRIBUTE_WORDS, name)


def _is_unnamed_id(column: ColumnProfile) -> bool:
    """Match a column whose cells can be ids, and whose name suggests nothing else."""
    if _has_other_meaning(column.name) or not column.cells:
        return False
    is_time = content.has_recent_times(column) and column.distinct_ratio > 0.5
    return not (is_time or content.is_row_number(column) or _find_objection(column))


def _assign_by_format(state: RoleAssignment) -> None:
    for role in _get_missing_roles(state):
        matches = [
            c for c in state.unassigned if _is_unnamed_id(c) and content.infer_id_role(c) == role
        ]
        if len(matches) == 1 and not content.is_unique(matches[0]):
            state.assign_role(role, matches[0], "content")


def _assign_by_elimination(state: RoleAssignment) -> None:
    """If one role is known, the other is the only column that is related to it many to many."""
    missing = _get_missing_roles(state)
    known = state.get_profile("item" if missing == ["user"] else "user")
    if len(missing) != 1 or known is None or len(state.sample.rows) < _MIN_NAMED_ROWS:
        return
    (role,) = missing

    def find_objection(column: ColumnProfile) -> str | None:
        if role == "user" and content.infer_list_separator(known, has_list_evidence=True):
            return None  # then a user needs only one row
        if content.is_unique(column) or (role == "user" and content.is_unique(known)):
            return "no user or no item would have two rows"
        if content.is_key_attribute(column, known):
            return f"it depends only on {describe_column(known)}"
        is_category = content.is_category(column) and len(column.distinct_cells) <= 5
        return "it has only a few values" if is_category else None

    candidates = [
        column
        for column in filter(_is_unnamed_id, state.unassigned)
        if state.check_candidate(role, column, find_objection(column))
    ]
    if len(candidates) == 1:
        state.assign_role(role, candidates[0], "content")


def _assign_by_position(state: RoleAssignment) -> None:
    """The user precedes the item, among the columns that can be ids."""
    missing = _get_missing_roles(state)
    if not missing:
        return
    candidates = [column for column in state.unassigned if _has_id_position(state, column)]
    required = {"user" if role == "basket" else role for role in state.required_roles}
    if len(candidates) <= len(required - state.columns.keys()):  # the required roles need them all
        missing = [role for role in missing if role in required]
    is_trusted = state.options.layout == "rows"
    if not is_trusted:
        _check_row_layout(state)
        candidates = _remove_leading_non_ids(state, missing, candidates)
    selected = candidates[: len(missing)]
    formats = [None if is_trusted else content.infer_id_role(column) for column in selected]
    is_swapped = formats in (["item", "user"], ["item", None], [None, "user"])
    for role, column in zip(missing, selected[::-1] if is_swapped else selected, strict=False):
        state.assign_role(role, column, "content" if is_swapped else "position")


def _check_row_layout(state: RoleAssignment) -> None:
    """Without names, reject a table whose lines are unlikely to be one interaction each."""
    sample = state.sample
    if len(sample.rows) < content.MIN_EVIDENCE_ROWS or state.columns or sample.column_count < 2:
        return
    first_cells = sample.columns[0].distinct_cells
    numeric_count = sum(column.cell_type == "number" for column in sample.columns)
    single_count = sum(not any(row[1:]) for row in sample.rows)
    if numeric_count >= _MIN_MATRIX_COLUMNS:
        problem = f"it has {numeric_count} columns of numbers and no header, like a matrix or lists"
    elif len(sample.rows) / 10 < single_count < len(sample.rows):
        problem = "many of its lines have one cell, like baskets or the titles of sections"
    elif content.is_category(sample.columns[0]) and all(cell[-1] in ":=" for cell in first_cells):
        raise sample.create_error(
            f"{sample.name} has one field on each line, as in {quote_text(min(first_cells))}. "
            "Convert it to one row for each interaction."
        )
    else:
        return
    names = ["matrix"] * (numeric_count >= _MIN_MATRIX_COLUMNS) + ["adjacency", "rows"]
    layouts = [[OptionRef("layout", name)] for name in names]
    raise state.create_error(
        f"the layout is ambiguous: {problem}", [[OptionRef("baskets", True)], *layouts]
    )


def _has_id_position(state: RoleAssignment, column: ColumnProfile) -> bool:
    """Exclude dates, empty columns, and the row numbers that pandas and R write."""
    has_header = any((state.sample.header or [])[:2])
    if column.index == 0 and has_header and match_name(_ROW_NUMBER_NAME, column.name):
        return False
    if _has_other_meaning(column.name):
        return False
    return not state.sample.rows or column.cell_type not in ("date", "empty")


def _remove_leading_non_ids(
    state: RoleAssignment, roles: list[Role], candidates: list[ColumnProfile]
) -> list[ColumnProfile]:
    """Skip each column that cannot be an id while a later one can. Doubtful cases are errors."""
    selected: list[ColumnProfile] = []
    for offset, column in enumerate(candidates):
        if len(selected) == len(roles):
            break
        role, remaining_count = roles[len(selected)], len(roles) - len(selected)
        later = [c for c in candidates[offset + 1 :] if _is_alternative_id(c)]
        if "tag" in state.required_roles and "tag" not in state.columns:
            later = later[:-1]
        objection, doubt = None, None
        if len(later) >= remaining_count:
            objection, doubt = _judge_position(column, later[remaining_count - 1])
        if doubt and not objection:
            alternatives = ([*selected, *later], [*selected, *candidates[offset:]])
            raise state.create_error(
                f"{column.label} is in the position of the {role}, but {doubt}",
                [
                    list(map(refer_to_column, roles, columns, strict=False))
                    for columns in alternatives
                ],
            )
        if state.check_candidate(role, column, objection):
            selected.append(column)
    return selected


def _is_alternative_id(column: ColumnProfile) -> bool:
    if content.is_rating_scale(column) or content.is_category(column):
        return False
    return not (content.has_recent_times(column) or _find_objection(column))


def _judge_position(
    column: ColumnProfile, replacement: ColumnProfile
) -> tuple[str | None, str | None]:
    """Return a conclusive objection to `column`, and an inconclusive one.

    `replacement` is the additional column that would be an id if `column` were skipped.
    """
    if content.has_event_types(column) and len(column.cells) > 1:
        return "its cells are event types", None
    if objection := _find_objection(column):
        return objection, None
    if len(replacement.distinct_cells) <= content.MAX_CATEGORY_COUNT:
        return None, None
    may_be_value = replacement.cell_type == "number" and not content.has_codes(replacement)
    reason = None
    if column.index == 0 and content.is_row_number(column):
        reason = "its cells are row numbers"
    elif content.has_recent_times(column) and column.distinct_ratio > 0.5:
        reason = "its cells are times"
    elif content.is_category(column):
        return None, f"it has only {len(column.distinct_cells)} values"
    return (None, reason) if may_be_value else (reason, None)
