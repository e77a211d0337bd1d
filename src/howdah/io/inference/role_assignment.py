"""The state of one schema inference: the roles assigned so far, and the evidence for each."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from howdah.core.errors import DataError
from howdah.core.messages import MessageText, OptionRef, format_names, join_messages, quote_text
from howdah.core.options import ReadOptions
from howdah.io.inference.column_names import Role, is_placeholder
from howdah.io.inference.sample import ColumnProfile, TableSample

type Evidence = Literal["option", "layout", "name", "position", "content"]

_MAX_SUGGESTION_COUNT = 4


@dataclass(frozen=True)
class SchemaColumn:
    index: int
    label: str
    evidence: Evidence


class Rejection(NamedTuple):
    """Why a column whose name or position suggests `role` does not have it."""

    role: Role
    label: str
    reason: str


@dataclass
class RoleAssignment:
    sample: TableSample
    options: ReadOptions
    required_roles: Collection[Role]
    columns: dict[Role, SchemaColumn] = field(default_factory=dict)
    rejections: list[Rejection] = field(default_factory=list)
    conflicts: dict[Role, DataError] = field(default_factory=dict)  # raised if the role is read
    time_parts: dict[str, int] = field(default_factory=dict)

    @property
    def has_names(self) -> bool:
        """Partition directories add named columns to a table whose own columns have no names."""
        header = self.sample.header or []
        return header[:2] != ["", ""] and not all(map(is_placeholder, header))

    @property
    def unassigned(self) -> list[ColumnProfile]:
        indices = {column.index for column in self.columns.values()}.union(self.time_parts.values())
        return [column for column in self.sample.columns if column.index not in indices]

    def get_profile(self, role: Role) -> ColumnProfile | None:
        return self.sample.columns[self.columns[role].index] if role in self.columns else None

    def assign_role(self, role: Role, column: ColumnProfile, evidence: Evidence) -> None:
        self.columns[role] = SchemaColumn(column.index, column.label, evidence)

    def assign_first(
        self, role: Role, columns: Iterable[ColumnProfile], evidence: Evidence
    ) -> None:
        """Assign the first of `columns`, unless `role` is already assigned."""
        if role not in self.columns and (column := next(iter(columns), None)):
            self.assign_role(role, column, evidence)

    def check_candidate(self, role: Role, column: ColumnProfile, objection: str | None) -> bool:
        """Return whether `objection` is None, and otherwise record it."""
        if (
            objection
            and (rejection := Rejection(role, column.label, objection)) not in self.rejections
        ):
            self.rejections.append(rejection)
        return objection is None

    def create_error(
        self, problem: MessageText, suggestions: Sequence[list[OptionRef]]
    ) -> DataError:
        """Describe `problem` with the first rows and the evidence. Each suggestion solves it."""
        assigned = [f"{role} = {c.label} (by {c.evidence})" for role, c in self.columns.items()]
        notes = [f"Inferred: {', '.join(assigned)}."] if assigned else []
        notes += (f"Not the {role}: {label}, since {why}." for role, label, why in self.rejections)
        choices = join_messages(", or ", [t"{s}" for s in suggestions[:_MAX_SUGGESTION_COUNT]])
        return self.sample.create_error(t"{self.sample.name}: {problem}. Set {choices}.", *notes)

    def create_ambiguity_error(self, role: Role, candidates: list[ColumnProfile]) -> DataError:
        labels = format_names([column.label for column in candidates])
        suggestions = [[refer_to_column(role, column)] for column in candidates]
        return self.create_error(f"the {role} column is ambiguous: {labels}", suggestions)


def refer_to_column(role: Role, column: ColumnProfile) -> OptionRef:
    is_usable = column.name.isprintable() and not is_placeholder(column.name)
    return OptionRef(f"{role}_column", column.name if is_usable else column.index + 1)


def describe_column(column: ColumnProfile) -> str:
    return quote_text(column.name) if column.name else column.label
