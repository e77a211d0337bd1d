"""Comparing a result with the output recorded from Mahout."""

import re
import shlex

import pytest

from helpers.inputs import FIXTURES
from helpers.results import read_part_files

CASES = FIXTURES / "mahout/cases"


def read_case_arguments(case):
    """Return a recorded case's command line, with absolute paths."""
    arguments = shlex.split((case / "args").read_text())
    return [word.replace("../../inputs", str(CASES.parent / "inputs")) for word in arguments]


def assert_case_matches(case, output_directory):
    actual_text, expected_text = read_part_files(output_directory), (case / "expected").read_text()
    if (case / "args").read_text().startswith("itemsimilarity"):
        _assert_pairs_match(actual_text, expected_text)
        return
    actual, expected = _parse_lists(actual_text), _parse_lists(expected_text)
    ties = _parse_lists((case / "ties").read_text()) if (case / "ties").exists() else {}
    assert list(actual) == list(expected)
    for user, scores in actual.items():
        assert list(scores.values()) == pytest.approx(list(expected[user].values()), rel=1e-5)
        allowed = ties.get(user, {}) | expected[user]
        assert scores == pytest.approx({item: allowed.get(item) for item in scores}, rel=1e-4)
    if (pairs := case / "expected-similarity").exists():
        _assert_pairs_match(read_part_files("similarity-matrix"), pairs.read_text())


def _parse_lists(text):
    lines = (line.split("\t") for line in text.splitlines())
    entry = r"(-?\d+):(\d+\.\d+(?:E-?\d+)?)[,\]]"
    return {
        user: {item: float(score) for item, score in re.findall(entry, body)}
        for user, body in lines
    }


def _assert_pairs_match(actual_text, expected_text):
    actual, expected = (
        {(a, b): float(s) for a, b, s in map(str.split, text.splitlines()) if float(s) > 1e-9}
        for text in (actual_text, expected_text)
    )
    assert list(actual) == list(expected)
    assert actual == pytest.approx(expected, rel=1e-9)
