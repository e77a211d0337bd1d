"""The library's options, errors and parity with the command."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import howdah
from howdah.cli.main import howdah as command_group

from helpers.inputs import FILMS, RATINGS, write_file
from helpers.results import read_part_files


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"binary": "false"}, "binary must be True or False, not 'false'"),
        ({"fill": "no"}, "fill must be True or False"),
        ({"fill": 0}, "fill must be True or False"),
        ({"n": 2.5}, "n must be an integer"),
        ({"n": True}, "n must be an integer"),
        ({"n": 0}, "n must be from 1 to 1,000,000"),
        ({"threads": "2"}, "threads must be an integer"),
        ({"novelty": "0.1"}, "novelty must be a number"),
        ({"novelty": np.nan}, "novelty must be from -1 to 1"),
        ({"neighbors": 10**6}, "neighbors must be from"),
        ({"max_per_category": 0}, "max_per_category must be from"),
        ({"half_life": 30}, "half_life must be a string"),
        ({"half_life": "-3d"}, "not a positive duration"),
        ({"model": "als"}, "model must be one of"),
        ({"category": [1]}, "category must be a string or several strings"),
        ({"history": {"9": 5}}, "without values"),
        ({"user_column": 1.5}, "user_column must be a column name or number"),
        ({"event_weight": {"buy": "5"}}, "event_weight must be a mapping"),
        ({"catalog": 7}, "catalog must be a path or a table"),
        ({"category": "Horror"}, "needs a catalogue"),
        ({"neighbours": 5}, "Unknown option: neighbours. Did you mean neighbors?"),
        ({"similarity": "tanimoto"}, 'similarity needs model="knn"'),
        ({"model": "knn", "penalty": 10.0}, "penalty needs model="),
        ({"model": "popular", "neighbors": 5}, "neighbors needs model="),
    ],
)
def test_invalid_option_is_a_usage_error_that_names_it(options, message):
    with pytest.raises(howdah.UsageError) as caught:
        howdah.recommend(RATINGS, **options)
    assert message in str(caught.value)
    assert caught.value.options[0] == list(options)[-1]
    assert "--" not in str(caught.value)


def test_numpy_scalars_are_accepted():
    lists = howdah.recommend(
        RATINGS, np.int64(2), users=np.array([1]), fill=np.True_, novelty=np.float32(0)
    )
    assert lists.height == 2


def test_one_error_is_formatted_for_each_interface(cli):
    log = write_file("log.csv", "user,item,rating\n1,a,4\n1,b,good\n")
    with pytest.raises(howdah.DataError, match="skip_bad_rows=True") as caught:
        howdah.read(log)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.source, error.line, error.value) == ("log.csv", 3, "good")
    assert (error.options, str(error)) == (("skip_bad_rows",), str(caught.value))
    assert "--skip-bad-rows" in cli("recommend", log, status=1).err
    assert (
        "--penalty needs --model " in cli("fit", log, "-o m --model knn --penalty 5", status=2).err
    )


def test_string_is_always_an_id(caplog):
    model = howdah.fit(RATINGS)
    assert "9" not in model.recommend(100, users="1", exclude="9")["item"]
    assert model.recommend(users="1", exclude="99999").equals(model.recommend(users="1"))
    assert '"99999"' in caplog.text
    path = write_file("excluded.txt", "9\n")
    assert "9" not in model.recommend(100, users="1", exclude=path)["item"]
    with pytest.raises(howdah.UsageError, match=r"pathlib\.Path"):
        model.recommend(exclude=str(path))


def test_every_command_has_a_library_call():
    assert set(command_group.commands) <= set(howdah.__all__)


def test_calls_equal_their_commands(cli):
    assert howdah.inspect(RATINGS) == json.loads(cli("inspect --json", RATINGS).out)
    shown, rows = (
        howdah.show(RATINGS, 7, catalog=FILMS),
        cli("show", RATINGS, "7 --catalog", FILMS).rows,
    )
    assert (shown.columns, shown["item"].to_list()) == (rows[0], [row[2] for row in rows[1:]])
    howdah.encode(pl.read_csv(RATINGS), "library")
    cli("encode", RATINGS, "-o command")
    assert Path("library/items.csv").read_text() == Path("command/items.csv").read_text()
    for name in ("recommenditembased", "itemsimilarity"):
        getattr(howdah, name)(RATINGS, name, similarity_classname="cosine", boolean_data=True)
        cli(name, "-i", RATINGS, "-o expected -s SIMILARITY_COSINE -b --overwrite")
        assert read_part_files(name) == read_part_files("expected") != ""
