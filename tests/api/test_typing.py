"""mypy accepts a correct script, and rejects each wrong option in one."""

import re
import subprocess
import sys
from inspect import getdoc, isfunction, signature

import pytest

import howdah

from helpers.inputs import write_file

SCRIPT = """
from pathlib import Path
from typing import assert_type

import polars as pl

import howdah

model = howdah.fit(pl.DataFrame(), model="knn", similarity="tanimoto", catalog=Path("films.csv"))
assert_type(model.recommend(3, users=[1, "2"], exclude=Path("x.txt"), novelty=0), pl.DataFrame)
assert_type(howdah.load("model").similar("9", category=["a", "b"]), pl.DataFrame)
assert_type(howdah.recommend(model, history=[1.0], fill=False), pl.DataFrame)
assert_type(howdah.count("log.csv", "user", top=3), pl.DataFrame)
assert_type(howdah.evaluate(howdah.read("log.csv"), model=["ridge", "knn"]), pl.DataFrame)
assert_type(howdah.inspect("log.csv")["rows"], int)
howdah.fit("log.csv", engine="spark").recommend().write.parquet("lists")
howdah.itemsimilarity("log.csv", "out", boolean_data=True)
howdah.fit("log.csv", neighbours=5)  # error
howdah.fit("log.csv", binary="false")  # error
howdah.fit("log.csv", model="als")  # error
howdah.recommend("log.csv", decimal=",")  # error
howdah.count("log.csv", "genre")  # error
howdah.tags("log.csv", top=3)  # error
howdah.evaluate("log.csv", split="latest")  # error
howdah.serve(model, port="80")  # error
model.recommend(fill="no")  # error
model.recommend(neighbors=5)  # error
assert_type(howdah.together("log.csv", ["a", "b"], sort="count"), pl.DataFrame)
assert_type(model.rank(["a", "b"], users=1), pl.DataFrame)
model.similar(only_seen=True)  # error
model.together(sort="support")  # error
howdah.trending("log.csv", neighbors=5)  # error
model.audience()  # error
"""
PUBLIC_METHODS = [name for name in dir(howdah.Model) if not name.startswith("_")]
PUBLIC_CALLS = [
    *filter(isfunction, (getattr(howdah, name) for name in howdah.__all__)),
    *(getattr(howdah.Model, name) for name in PUBLIC_METHODS),
]


def test_mypy_rejects_exactly_the_wrong_lines():
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        write_file("script.py", SCRIPT),
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    actual = {int(line) for line in re.findall(r"script.py:(\d+): error", output)}
    lines = enumerate(SCRIPT.splitlines(), 1)
    assert actual == {number for number, line in lines if line.endswith("# error")}, output


@pytest.mark.parametrize("function", PUBLIC_CALLS, ids=lambda function: function.__qualname__)
def test_docstring_gives_arguments_result_and_errors(function):
    docstring, call = getdoc(function), signature(function)
    assert [
        name for name in call.parameters if name != "self" and f"{name}:" not in docstring
    ] == []
    assert ("Returns:" in docstring) == (call.return_annotation is not None)
    assert "Raises:" in docstring


def test_model_exposes_only_its_documented_methods():
    assert PUBLIC_METHODS == [
        "audience",
        "history",
        "rank",
        "recommend",
        "save",
        "similar",
        "together",
        "trending",
    ]
