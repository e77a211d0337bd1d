import json
import re
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import howdah
from howdah.models.algorithms import ALGORITHMS

from helpers.dense import get_options
from helpers.inputs import FILMS, RATINGS, ROOT, create_random_log, write_file

VERSION_1 = ROOT / "tests/fixtures/models/version-1.howdah"
VERSION_2 = VERSION_1.with_stem("version-2")
VERSION_1_BYTES, VERSION_2_BYTES = VERSION_1.read_bytes(), VERSION_2.read_bytes()


def test_version_1_model_gives_its_recorded_lists(cli):
    """This file is never written again: every later release has to read it."""
    actual = cli(
        "recommend", VERSION_1, "--user 1 --user 300 -n 3 --explain --max-per-category 2"
    ).rows
    expected = [line.split("\t") for line in VERSION_1.with_suffix(".tsv").read_text().splitlines()]
    assert [row[:2] + row[3:] for row in actual] == [row[:2] + row[3:] for row in expected]
    assert [float(row[2]) for row in actual[1:]] == pytest.approx(
        [float(row[2]) for row in expected[1:]]
    )
    model = howdah.load(VERSION_1)
    assert repr(model) == "<Model: ridge, 300 users and 108 items>"
    assert get_options(model).neighbors == 10
    assert model.history(1).columns == ["item", "value", "title"]


def test_version_2_model_gives_its_recorded_results(cli):
    """It has every section. Like the other file, it is never written again."""

    def parse_cell(cell):
        return pytest.approx(float(cell), rel=1e-5) if re.fullmatch(r"\d+\.\d+", cell) else cell

    for query, lines in json.loads(VERSION_2.with_suffix(".json").read_text()).items():
        command, _, flags = query.partition(" ")
        rows = cli(command, VERSION_2, flags).rows
        actual = [[float(c) if re.fullmatch(r"\d+\.\d+", c) else c for c in row] for row in rows]
        assert actual == [list(map(parse_cell, line.split("\t"))) for line in lines]


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("arguments", ["recommend --explain --category crime", "similar", "show 5"])
def test_saved_model_gives_the_same_output_as_its_log(name, arguments, cli):
    command, *flags = arguments.split()
    cli("fit", RATINGS, "--catalog", FILMS, f"--model {name} --half-life 99d -o model")
    assert (
        cli(command, "model", *flags).out
        == cli(command, RATINGS, *flags, "--catalog", FILMS, f"--model {name} --half-life 99d").out
    )


@pytest.mark.parametrize("mapped", [True, False])
def test_id_types_and_control_characters_round_trip(mapped):
    frame = create_random_log(1).with_columns(
        pl.col("user").cast(pl.UInt16), item=pl.format("é\n\t{}", "item")
    )
    model = howdah.fit(frame, neighbors=np.int64(5))
    model.save("model")
    assert_frame_equal(
        howdah.load("model", mapped=mapped).recommend(explain=True), model.recommend(explain=True)
    )
    with pytest.raises(howdah.OutputError, match="exists already"):
        model.save("model")


def test_saved_model_takes_a_catalog_but_no_model_options(cli):
    assert (
        cli(
            "similar",
            VERSION_1,
            "--item 1 --only",
            write_file("2", "2"),
            "--catalog",
            write_file("c.csv", "id,title\n2,New\n"),
        ).rows[1][4]
        == "New"
    )
    assert "--neighbors cannot change" in cli("similar", VERSION_1, "--neighbors 5", status=2).err
    assert "needs the log" in cli("count", VERSION_1, status=1).err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a Howdah model"),
        (b"user,item\n1,2\n", "not a Howdah model"),
        (VERSION_1_BYTES[:10], "truncated"),
        (VERSION_1_BYTES[:-1], "truncated"),
        (VERSION_1_BYTES[:8] + b"\3" + VERSION_1_BYTES[9:], "format version 3.*Upgrade"),
        (VERSION_1_BYTES[:100] + b"x" + VERSION_1_BYTES[101:], "checksum"),
    ],
    ids=range(6),
)
def test_invalid_files_are_refused(content, cause):
    with pytest.raises(howdah.DataError, match=cause):
        howdah.recommend(write_file("bad.howdah", content))


def forge_model(edit, original=VERSION_1_BYTES):
    """Write a model after `edit(description, bytes)`, with recomputed checksums."""
    (size,) = struct.unpack("<I", original[-16:-12])
    data, description = (
        bytearray(original[: -16 - size]),
        json.loads(original[-16 - size : -16]),
    )
    edit(description, data)
    for section in description["sections"].values():
        if all(type(section[key]) is int for key in ("offset", "bytes")):
            section["crc32"] = zlib.crc32(data[section["offset"] :][: section["bytes"]])
    text = json.dumps(description).encode()
    Path("forged.howdah").unlink(missing_ok=True)
    return write_file(
        "forged.howdah",
        bytes(data) + text + struct.pack("<II", len(text), zlib.crc32(text)) + VERSION_1_BYTES[:8],
    )


@pytest.mark.parametrize(
    "name",
    [f"{m}.{p}" for m in ("weights", "histories", "categories") for p in ("lengths", "columns")]
    + ["weights.values"],
)
def test_forged_index_never_reaches_a_kernel(name):
    def edit(description, data):
        struct.pack_into("<I", data, description["sections"][name]["offset"], 0x7FFFFFFF)

    with pytest.raises(howdah.DataError, match="damaged"):
        howdah.load(forge_model(edit))


invalid_values = st.one_of(
    st.integers(-70, 200), st.integers(), st.none(), st.text(max_size=3), st.floats(), st.just([])
)


@given(st.data())
def test_fuzzed_models_are_refused_or_work(data):
    def edit(description, content):
        name = data.draw(st.sampled_from(sorted(description["sections"])))
        section, mutation = description["sections"][name], data.draw(st.integers(0, 4))
        if mutation == 0:
            content[section["offset"] + data.draw(st.integers(0, section["bytes"] - 1))] = (
                data.draw(st.integers(0, 255))
            )
        elif mutation == 1:
            section[data.draw(st.sampled_from(["offset", "bytes"]))] = data.draw(invalid_values)
        elif mutation == 2:
            del description["sections"][name]
        elif mutation == 3:
            description["settings"][data.draw(st.sampled_from(sorted(description["settings"])))] = (
                data.draw(invalid_values)
            )
        else:
            description[data.draw(st.sampled_from(["user_type", "item_type", "settings"]))] = (
                data.draw(invalid_values | st.just("Int8"))
            )

    try:
        model = howdah.load(forge_model(edit))
    except howdah.DataError as error:
        assert "forged.howdah" in str(error)
    else:
        assert model.recommend(2, explain=True)["rank"].max() == 2


def test_saving_neither_replaces_nor_exposes_the_log(monkeypatch):
    write_file("log.csv", "user,item\n1,2\n").chmod(0o640)
    model, directory = howdah.fit("log.csv"), Path.cwd()
    monkeypatch.chdir(write_file("other/file", "").parent)
    with pytest.raises(howdah.OutputError, match="input"):
        model.save(directory / "log.csv", overwrite=True)
    model.save("model")
    assert Path("model").stat().st_mode & 0o777 == 0o640
    (directory / "log.csv").unlink()
    model.save("later")


def test_overwriting_the_file_does_not_affect_a_loaded_model():
    model = howdah.load(write_file("model", VERSION_1_BYTES))
    write_file("model", b"")
    assert_frame_equal(model.recommend(), howdah.load(VERSION_1).recommend())


@settings(max_examples=150)
@given(st.data())
def test_fuzzed_version_2_models_are_refused_or_work(data):
    def edit(description, content):
        if data.draw(st.booleans()):
            section = data.draw(st.sampled_from(list(description["sections"].values())))
            position = section["offset"] + data.draw(st.integers(0, max(section["bytes"] - 1, 0)))
            content[position] = data.draw(st.integers(0, 255))
        else:
            groups = [description[key] for key in ("reading", "log", "weighting", "blend")]
            group = data.draw(st.sampled_from([*groups, *description["blend"]["modes"]]))
            group[data.draw(st.sampled_from(sorted(group)))] = data.draw(invalid_values)

    with suppress(howdah.HowdahError), np.errstate(all="ignore"):
        model = howdah.load(forge_model(edit, VERSION_2_BYTES))
        assert model.recommend(2, history=[3], keep_seen=True, explain=True).height <= 2
        assert model.recommend(2, explain=True).height <= 80
