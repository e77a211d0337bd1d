"""Sinks commit on a clean exit, and leave no output otherwise."""

import ctypes
import io
import pickle
import sys
from contextlib import nullcontext
from pathlib import Path

import polars as pl
import pytest

from howdah.core.errors import OutputError, UsageError
from howdah.io.formats.encoders import EncodedRows, infer_output_format, write_frames
from howdah.io.sinks import DirectorySink, FileSink, StreamSink, open_destination

from helpers.inputs import write_file

FRAME = pl.DataFrame({"item": ["a", "b"], "count": [2, 1]})
TSV = b"item\tcount\na\t2\nb\t1\n"


def create_sink(is_directory):
    destination = open_destination("out", is_directory=is_directory)
    return (DirectorySink if is_directory else FileSink)(destination, "tsv")


def list_names(directory="."):
    return sorted(path.name for path in Path(directory).iterdir())


def test_file_appears_on_commit():
    with create_sink(is_directory=False).begin() as write_partition:
        assert write_partition(0, [FRAME]) == 2
        assert not Path("out").exists()
    assert Path("out").read_bytes() == TSV


def test_directory_writer_is_picklable_and_a_retry_replaces_its_part():
    with create_sink(is_directory=True).begin() as write_partition:
        for index, frame in ((0, FRAME), (1, FRAME[:1]), (1, FRAME)):
            assert pickle.loads(pickle.dumps(write_partition))(index, [frame]) == frame.height
    files = {path.name: path.read_bytes() for path in Path("out").glob("[!.]*")}
    assert files == {"part-r-00000.tsv": TSV, "part-r-00001.tsv": TSV, "_SUCCESS": b""}


@pytest.mark.parametrize("is_directory", [False, True])
def test_failed_transaction_leaves_no_output(is_directory):
    with pytest.raises(KeyError), create_sink(is_directory).begin() as write_partition:
        write_partition(0, [FRAME])
        raise KeyError
    assert list(Path().iterdir()) == []


def test_stream_is_flushed_on_commit():
    raw = io.BytesIO()
    sink = StreamSink(io.BufferedWriter(raw), "tsv")
    with sink.begin() as write_partition:
        write_partition(0, [FRAME])
    assert raw.getvalue() == TSV


def test_encoded_rows_are_written_unchanged_and_in_order():
    def generate_frames():
        yield FRAME
        buffer = bytearray(2)
        for data in (b"x\n", b"y\n"):
            buffer[:] = data
            yield EncodedRows(1, memoryview(buffer))
        yield FRAME[:1]

    stream = io.BytesIO()
    assert write_frames(generate_frames(), stream, "tsv") == 5
    assert stream.getvalue() == TSV + b"x\ny\na\t2\n"


def test_output_errors_name_python_options():
    with pytest.raises(OutputError, match="overwrite=True") as raised:
        open_destination(write_file("out", "old"))
    assert raised.value.source == "out"
    with pytest.raises(UsageError) as raised:
        infer_output_format("out.doc", None)
    assert raised.value.options == ("format",)


@pytest.mark.parametrize("overwrite", [False, True])
def test_concurrent_writers_of_one_file_commit_atomically(overwrite):
    first, second = (open_destination("out", overwrite=overwrite) for _ in range(2))
    expectation = nullcontext() if overwrite else pytest.raises(OutputError, match="exists already")
    with expectation, first.open_file() as first_stream:
        first_stream.write(b"first")
        with second.open_file() as second_stream:
            second_stream.write(b"second")
    assert (Path("out").read_text(), list_names()) == ("first" if overwrite else "second", ["out"])


def test_concurrent_writers_of_one_directory_commit_only_once():
    first, second = (create_sink(is_directory=True) for _ in range(2))
    with pytest.raises(OutputError, match="exists already"), first.begin() as write_first:
        write_first(1, [FRAME])
        with second.begin() as write_second:
            write_second(0, [FRAME])
    assert list_names() == ["out"]
    assert [path.name for path in Path("out").glob("part-*")] == ["part-r-00000.tsv"]


def test_overwrite_replaces_a_mahout_result():
    write_file("out/part-r-00003", "1\t[2:4.5,3:1.0]\n")
    for name in (".part-r-00003.crc", "_SUCCESS", "._SUCCESS.crc"):
        write_file(f"out/{name}", "")
    destination = open_destination("out", overwrite=True, is_directory=True)
    with DirectorySink(destination, "tsv").begin() as write_partition:
        write_partition(0, [FRAME])
    assert [path.name for path in Path("out").glob("*part-*")] == ["part-r-00000.tsv"]


def test_overwrite_replaces_its_own_result():
    for frame in (FRAME[:1], FRAME):
        destination = open_destination("out", overwrite=True, is_directory=True)
        with DirectorySink(destination, "tsv").begin() as write_partition:
            write_partition(0, [frame])
    assert Path("out/part-r-00000.tsv").read_bytes() == TSV


@pytest.mark.parametrize(
    "names",
    [
        ["part-00000"],
        ["part-r-00000", "_SUCCESS"],
        ["part-r-00000.csv"],
        ["part-00000", ".howdah-result"],
        ["_temporary/0/part-r-00000"],
    ],
)
def test_overwrite_refuses_part_files_of_raw_data(names):
    for name in names:
        write_file(f"out/{name}", "1\t2\t4.0\n")
    with pytest.raises(OutputError, match="not a result"):
        open_destination("out", overwrite=True, is_directory=True)


@pytest.mark.parametrize("source", ["-", "/dev/fd/{}", ["other.csv", "out/part-r-00000"]])
@pytest.mark.parametrize("output", ["out", "out/part-r-00000"])
def test_input_is_protected_under_any_name(source, output, monkeypatch):
    with write_file("out/part-r-00000", "").open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        inputs = [source.format(stdin.fileno()) if isinstance(source, str) else source]
        with pytest.raises(OutputError, match="an input"):
            open_destination(output, overwrite=True, inputs=inputs, is_directory=output == "out")


def test_descriptor_is_written_without_replacing_its_file():
    with write_file("appended", "old\n").open("ab") as file:
        Path("link").symlink_to(f"/dev/fd/{file.fileno()}")
        with open_destination("link", overwrite=True).open_file() as stream:
            stream.write(b"new\n")
        with pytest.raises(OutputError, match="is an input"):
            open_destination("link", inputs=["appended"])
    assert Path("appended").read_text() == "old\nnew\n"


@pytest.mark.parametrize("is_directory", [False, True])
def test_discarded_interrupt_prevents_the_commit(is_directory):
    def raise_interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), create_sink(is_directory).begin() as write_partition:
        ctypes.CFUNCTYPE(None)(raise_interrupt)()  # as in one of llvmlite's callbacks
        write_partition(0, [FRAME])
    assert list_names() == []
    with create_sink(is_directory).begin():
        pass
    assert list_names() == ["out"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize(
    ("output_format", "item", "expected"),
    [
        ("csv", "-Nq3_a-b", "'-Nq3_a-b"),
        ("tsv", "a\tb", "a\\tb"),
        ("csv", "-7", "-7"),
        ("tsv", "-Nq3_a-b", "-Nq3_a-b"),
    ],
)
def test_altered_id_is_reported_once(output_format, item, expected, dtype, caplog):
    frame, stream = pl.DataFrame({"item": [item]}, {"item": dtype}), io.BytesIO()
    write_frames([frame, frame], stream, output_format)
    assert stream.getvalue().decode() == f"item\n{expected}\n{expected}\n"
    assert len(caplog.messages) == (item != expected)
    assert all(expected in message and "Parquet" in message for message in caplog.messages)
