"""The scans of a block's bytes agree with regular expressions and the csv module."""

import csv
import io
import re

from hypothesis import example, given
from hypothesis import strategies as st

from howdah.io import byte_scans

from helpers.inputs import ID_SPELLINGS

FIELDS = ["", "a", "b" * 61, '"a"', '"a,b"', '""""', '"' + ",c" * 40 + '"'] * 4
FIELDS += ['a"', '"a', '"a"b', ' "a"', '"a\nb"']


@given(st.lists(st.lists(st.sampled_from(FIELDS), max_size=4), min_size=1, max_size=5))
def test_separators_outside_quotes_are_counted_only_in_regular_lines(rows):
    data = "".join(",".join(row) + "\r\n" for row in rows)
    field = r'(?:"(?:[^"\n]|"")*"|[^",\n]*)'
    is_regular = re.fullmatch(f"(?:{field}(?:,{field})*\r\n)*", data)
    expected = "".join(data.split('"')[::2]).count(",") if is_regular else None
    scan = byte_scans.scan_quoted(data.encode(), b",", frozenset())
    assert (scan and scan.separator_count) == expected


@given(
    st.lists(
        st.tuples(*[st.sampled_from([*ID_SPELLINGS, "", "a, b", "1,07", "\t07", "x" * 59])] * 2),
        min_size=1,
    ),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(",\t"),
    st.frozensets(st.sampled_from([0, 1]), min_size=1),
    st.sampled_from([8, 24, 1 << 10]),
)
@example([("7", "\t07")], csv.QUOTE_MINIMAL, "\t", frozenset([1]), 8)
def test_only_a_noncanonical_prefix_in_an_integer_column_disables_integer_parsing(
    set_slice_bytes, rows, quoting, separator, integer_columns, slice_bytes
):
    file = io.StringIO()
    csv.writer(file, quoting=quoting, delimiter=separator).writerows(rows)
    is_lossy = any(
        re.match("0[0-9]|[+ \t]", row[index]) for row in rows for index in integer_columns
    )
    set_slice_bytes(slice_bytes)
    scan = byte_scans.scan_quoted(file.getvalue().encode(), separator.encode(), integer_columns)
    assert scan == (True, len(rows), not is_lossy)


@given(st.text("a\r\n", max_size=40))
def test_bare_cr_becomes_lf_across_slice_boundaries(set_slice_bytes, data):
    set_slice_bytes(8)
    assert byte_scans.normalize_line_endings(data.encode()).decode() == re.sub(
        "\r(?=[^\n])", "\n", data
    )
