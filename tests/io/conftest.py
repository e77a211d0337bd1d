"""Fixtures that shrink the reader's buffers, and verify that the reader uses the new size."""

import io

import pytest

from howdah.io import byte_scans, text_blocks


@pytest.fixture
def set_block_bytes(monkeypatch):
    def set_size(size):
        monkeypatch.setattr(text_blocks, "BLOCK_BYTES", size)
        stream = io.BufferedReader(io.BytesIO(b"a\n" * size))
        blocks = list(text_blocks.TextBlockReader("probe", stream, None).read_blocks())
        assert len(blocks) == 2

    return set_size


@pytest.fixture
def set_slice_bytes(monkeypatch):
    def set_size(size):
        monkeypatch.setattr(byte_scans, "SLICE_BYTES", size)
        assert len(list(byte_scans.iterate_slices(bytes(2 * size)))) == 2

    return set_size
