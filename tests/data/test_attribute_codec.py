"""The bytes of attributes in a model file."""

from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from howdah.data.attribute_codec import decode_attributes, encode_attributes
from howdah.data.catalog import Catalog

from helpers.inputs import FIXTURES

ATTRIBUTES = pl.DataFrame(
    {
        "null": [None, None, None],
        "boolean": [True, None, False],
        "integer": [None, -(2**63), 7],
        "float": [19.99, 0.0, None],
        "date": [date(1, 1, 1), None, date(9999, 12, 31)],
        "datetime": [datetime(2024, 1, 31, 9, 0, 0, 5), None, None],
        "têxt": ["é", "", None],
        "list": [["a", "b"], None, []],
        "embedding": pl.Series([[1, 2], None, [3, 4]], dtype=pl.Array(pl.Float32, 2)),
    }
)


def encode_frame(frame):
    catalog = Catalog.create_empty(pl.int_range(frame.height, eager=True).cast(pl.String))
    return encode_attributes(replace(catalog, attributes=frame))


@pytest.mark.parametrize(
    "frame", [ATTRIBUTES, ATTRIBUTES[:1], ATTRIBUTES[2:], pl.DataFrame(height=3)]
)
def test_round_trip_keeps_values_and_types(frame):
    assert_frame_equal(decode_attributes(encode_frame(frame), frame.height), frame)


def test_released_payload_is_readable():
    payload = (FIXTURES / "models/attributes-1.bin").read_bytes()
    assert_frame_equal(decode_attributes(payload, 3), ATTRIBUTES)


@pytest.mark.parametrize(
    "header",
    [b"", b"7", b"{}x", b"[7]", b"[[1,2,3]]", b'[["a","text",0]]', b"[" * 100_000],
    ids=lambda header: header[:20],
)
def test_invalid_header_is_a_value_error(header):
    with pytest.raises(ValueError):
        decode_attributes(len(header).to_bytes(8, "little") + header, 3)


@settings(max_examples=300)
@given(st.data())
def test_damaged_payload_is_a_value_error_or_a_valid_frame(data):
    payload = bytearray((FIXTURES / "models/attributes-1.bin").read_bytes())
    offsets = st.integers(0, len(payload) - 1)
    with pytest.raises(ValueError):
        decode_attributes(payload[: data.draw(offsets)], 3)
    payload[data.draw(offsets)] = data.draw(st.integers(0, 255))
    frame = ATTRIBUTES
    with suppress(ValueError):
        frame = decode_attributes(payload, 3)
    assert len(frame.rows()) == 3
