"""The types of what callers pass in. They are structural, so no table library is imported."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, Protocol, SupportsFloat, runtime_checkable


@runtime_checkable
class Table(Protocol):
    """A Polars, pandas, Arrow or Spark table."""

    @property
    def columns(self) -> Any: ...


@runtime_checkable
class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


@runtime_checkable
class SciPyMatrix(Protocol):
    def tocoo(self) -> Any: ...


class SparkTable(Table, Protocol):
    @property
    def sparkSession(self) -> Any: ...


type PathSource = str | PathLike[str]
type TableSource = PathSource | Sequence[PathSource] | Table | ArrowStream
type LogSource = TableSource | SciPyMatrix
type Column = str | int  # a name, or a number from 1
type Id = str | SupportsFloat
type Ids = Id | Iterable[object]
type IdSource = Ids | PathLike[str] | Table  # a string is an id, never a path
