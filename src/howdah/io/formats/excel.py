"""The worksheets of an xlsx file."""

import io
import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace

import polars as pl
lazy import fastexcel

from howdah.core import limits
from howdah.core.errors import DataError
from howdah.io.formats.frames import FrameTable, format_sample_rows
from howdah.io.inference.header import detect_header

# A sheet with no cell beyond column Z or row 1,999,999 is within the limit.
_DISTANT_REFERENCE = re.compile(rb'r="[A-Z](?:[A-Z]|[2-9]\d{6}|\d{8})')
_NON_EMPTY_CELL = re.compile(rb'[<:]c (?:[^<>]*? )?r="([A-Z]{1,3})(\d{1,10})"[^<>]*(?<!/)>')


class SheetTable(FrameTable):
    """A worksheet, read as text. Like a text file, it may have a preamble and a header."""

    def __init__(self, name: str, sheet: pl.DataFrame, has_header: bool | None) -> None:
        sheet = pl.DataFrame([column for column in sheet if column.null_count() < len(column)])
        header, first_data_index = detect_header(
            format_sample_rows(sheet), has_header, allow_single_column=sheet.width == 1
        )
        super().__init__(name, sheet[first_data_index:].lazy(), "xlsx", first_data_index + 1)
        rows = [row for row in self.sample.rows if any(row)]
        self.sample = replace(self.sample, header=header, rows=rows)


def read_sheets(name: str, data: bytes) -> dict[str, pl.DataFrame]:
    """Return the non-empty sheets of the workbook in `data`, by title."""
    _check_sheet_sizes(name, data)
    try:
        workbook = fastexcel.read_excel(data)
        sheets = {
            title: workbook.load_sheet(
                title, header_row=None, skip_rows=0, dtypes="string"
            ).to_polars()
            for title in workbook.sheet_names
        }
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"{name} is not a valid xlsx workbook ({cause}).", source=name) from error
    return {title: sheet for title, sheet in sheets.items() if sheet.height}


def _check_sheet_sizes(name: str, data: bytes) -> None:
    """fastexcel allocates a sheet's whole used range, and aborts the process if that fails."""
    # For a damaged file, fastexcel reports the cause.
    with suppress(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
        archive = zipfile.ZipFile(io.BytesIO(data))
        for member in (path for path in archive.namelist() if path.startswith("xl/worksheets/")):
            xml = archive.read(member)  # the dimension that a sheet declares is often wrong
            references = _NON_EMPTY_CELL.findall(xml) if _DISTANT_REFERENCE.search(xml) else []
            cell_count, last_cell = _measure_used_range(references)
            if cell_count > limits.MAX_SHEET_CELLS:
                raise DataError(
                    f"{name} has a sheet whose used range ends at {last_cell} and has "
                    f"{cell_count:,} cells; the limit is {limits.MAX_SHEET_CELLS:,}. "
                    "Delete any cell outside the table, or save as CSV.",
                    source=name,
                    value=last_cell,
                )


def _measure_used_range(references: list[tuple[bytes, bytes]]) -> tuple[int, str]:
    """Return the cell count and last cell of the range from A1 that contains all `references`."""
    letters = max({column for column, _ in references}, key=lambda c: (len(c), c), default=b"")
    column_count = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
    row_count = max((int(row) for _, row in references), default=0)
    return column_count * row_count, f"{letters.decode()}{row_count}"
