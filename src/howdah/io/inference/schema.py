"""Assigning a log's columns to roles: by option, and then by name, position and content."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from howdah.core.errors import DataError
from howdah.core.messages import OptionRef
from howdah.core.options import ReadOptions
from howdah.io.inference import column_content as content
from howdah.io.inference.cell_types import classify_cell
from howdah.io.inference.column_names import Role as Role
from howdah.io.inference.column_names import match_name, normalize_name
from howdah.io.inference.context_roles import assign_context_roles, find_possible_rating
from howdah.io.inference.id_roles import assign_id_roles, create_missing_id_error
from howdah.io.inference.role_assignment import Rejection, RoleAssignment
from howdah.io.inference.role_assignment import SchemaColumn as SchemaColumn
from howdah.io.inference.sample import TableSample

ROLES: tuple[Role, ...] = ("user", "item", "basket", "position", "time", "value", "tag", "event")
ID_ROLES: tuple[Role, ...] = ("user", "item", "basket")
_NO_COLUMN = "none"  # as the value of an option, unless a column has this name
_MIN_COMPARED_ROWS = 20


@dataclass(frozen=True)
class LogSchema:
    """The column of each role that a table has, the evidence, and the sample that it is from."""

    sample: TableSample
    columns: dict[Role, SchemaColumn]
    rejections: tuple[Rejection, ...] = ()
    # For each role whose evidence is inconclusive, the error of a job that reads it.
    conflicts: dict[Role, DataError] = field(default_factory=dict, compare=False)
    time_parts: dict[str, int] = field(default_factory=dict)  # the columns of a divided time
    item_separator: str | None = None  # if each item cell is a list
    possible_rating: str | None = None  # the label of an unread column that may be the value


def infer_schema(
    sample: TableSample, options: ReadOptions, required_roles: Collection[Role]
) -> LogSchema:
    """Assign every role that has a column. A missing or ambiguous required role is a DataError."""
    state = RoleAssignment(sample, options, required_roles)
    disabled_roles = _assign_by_option(state)
    for role, index in sample.layout_columns.items():
        state.assign_first(role, (c for c in state.unassigned if c.index == index), "layout")
    assign_id_roles(state)
    assign_context_roles(state)
    possible_rating = None if "value" in disabled_roles else find_possible_rating(state)
    for role in disabled_roles:
        state.columns.pop(role, None)
        state.conflicts.pop(role, None)
    for role in required_roles:
        if role not in state.columns:
            raise state.conflicts.get(role) or _create_missing_role_error(state, role)
    return LogSchema(
        sample,
        state.columns,
        tuple(state.rejections),
        state.conflicts,
        state.time_parts,
        _infer_item_separator(state),
        possible_rating.label if possible_rating else None,
    )


def infer_part_schema(
    sample: TableSample,
    options: ReadOptions,
    required_roles: Collection[Role],
    reference: LogSchema | None,
) -> LogSchema:
    """Infer the schema of one table of a log, which must be compatible with `reference`.

    It inherits the roles of `reference`, since the content of one part may suggest other ones.
    """
    if reference is None or not reference.sample.rows:
        return infer_schema(sample, options, required_roles)
    if sample is reference.sample:
        return reference
    if not sample.rows and not _are_compatible(reference.sample, sample):
        return infer_schema(sample, options, required_roles)
    check_compatible(reference.sample, sample)
    if sample.header and not reference.sample.header:
        return infer_schema(sample, options, required_roles)
    indices = _match_columns(reference.sample, sample)
    columns = {
        role: SchemaColumn(index, sample.columns[index].label, column.evidence)
        for role, column in reference.columns.items()
        if (index := indices.get(column.index)) is not None
    }
    known_indices = {column.index for column in columns.values()}
    known_indices.update(new for old, new in indices.items() if reference.sample.columns[old].cells)
    new_indices = {c.index for c in sample.columns if c.index not in known_indices and c.cells}
    if new_indices:
        inferred = infer_schema(sample, options, ()).columns
        columns = {role: c for role, c in inferred.items() if c.index in new_indices} | columns
    parts = {
        part: indices[index] for part, index in reference.time_parts.items() if index in indices
    }
    time_parts = parts if len(parts) == len(reference.time_parts) else {}
    return replace(reference, sample=sample, columns=columns, time_parts=time_parts)


def check_compatible(reference: TableSample, other: TableSample) -> None:
    if not _are_compatible(reference, other):
        raise DataError(
            f"{reference.name} and {other.name} have different columns, so they are not parts "
            "of one log. Name the file to read, or several with a glob such as 'part-*'.",
            source=other.name,
        )


def _match_columns(reference: TableSample, other: TableSample) -> dict[int, int]:
    """Map the column indices of `reference` to those of `other`, by name if the headers differ."""
    if reference.header and other.header and reference.header != other.header:
        indices = {normalize_name(name): index for index, name in enumerate(other.header)}
        return {i: indices[normalize_name(name)] for i, name in enumerate(reference.header)}
    return {index: index for index in range(min(reference.column_count, other.column_count))}


def _assign_by_option(state: RoleAssignment) -> list[Role]:
    """Return the roles whose option says that the log has no such column."""
    sample, disabled_roles = state.sample, list[Role]()
    for role in ROLES:
        option = f"{role}_column"
        reference = getattr(state.options, option)
        if role in ("user", "item") and sample.layout == "matrix":
            continue  # the option named the id column of the matrix
        if reference == _NO_COLUMN and _NO_COLUMN not in (sample.header or []):
            disabled_roles.append(role)
        elif column := sample.resolve_column(option, reference):
            for other_role, other in state.columns.items():
                if other.index == column.index and (other_role, role) != ("user", "basket"):
                    raise DataError(
                        t"{sample.name}: {column.label} is assigned to two roles, by "
                        t"{OptionRef(f'{other_role}_column')} and {OptionRef(option)}.",
                        source=sample.name,
                        value=column.label,
                    )
            state.assign_role(role, column, "option")
    return disabled_roles


def _infer_item_separator(state: RoleAssignment) -> str | None:
    item, key = state.get_profile("item"), state.get_profile("basket") or state.get_profile("user")
    if item is None or state.columns["item"].evidence == "layout":
        return None
    is_plural = match_name(".+(?:s|list)", item.name)
    has_row_per_key = key is not None and content.is_unique(key) and item.distinct_ratio > 0.5
    return content.infer_list_separator(item, is_plural or has_row_per_key)


def _create_missing_role_error(state: RoleAssignment, role: Role) -> DataError:
    sample = state.sample
    non_empty_count = sum(column.cell_type != "empty" for column in sample.columns)
    if non_empty_count < 2 and len(sample.header or []) < 2:
        return DataError(
            t"{sample.name} has only one column, and a log needs a user and an item on each row. "
            t"If its separator is unusual, set {OptionRef('separator')}.",
            source=sample.name,
        )
    if role in ID_ROLES:
        return create_missing_id_error(state, role)
    return state.create_error(f"found no {role} column", [[OptionRef(f"{role}_column")]])


def _are_compatible(reference: TableSample, other: TableSample) -> bool:
    """Compare the headers if both tables have one, and otherwise the cell types."""
    if other.rows and reference.layout != other.layout:
        return False
    if reference.header and other.header:
        return set(map(normalize_name, reference.header)) == set(map(normalize_name, other.header))
    if not other.rows:
        return True
    reference_types, other_types = (
        [set(map(classify_cell, column.distinct_cells)) for column in sample.columns]
        for sample in (reference, other)
    )
    if all(types <= {"number"} for types in (*reference_types, *other_types)):
        return min(reference.column_count, other.column_count) > 1
    is_comparable = min(len(reference.rows), len(other.rows)) >= _MIN_COMPARED_ROWS
    has_conflict = any(
        expected and actual and expected.isdisjoint(actual)
        for expected, actual in zip(reference_types, other_types, strict=False)
    )
    return reference.column_count == other.column_count and not (is_comparable and has_conflict)
