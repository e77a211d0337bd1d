"""The docs' examples run, their links resolve, and the references are complete and current."""

import math
import re
import runpy
import shlex
import shutil
import string
from collections import UserString
from pathlib import Path

import pytest

import howdah
from howdah.core import limits

from helpers.inputs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^```(sh|console|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RENDERERS = runpy.run_path(str(ROOT / "scripts/generate.py"))["RENDERERS"]
# For each row of docs/limits.md, its second cell in terms of the constants of core/limits.py.
LIMIT_ROWS = {
    "line length": "{MAX_LINE_BYTES:MB}",
    "id or tag length": "{MAX_ID_BYTES} bytes",
    "columns": "{MAX_COLUMNS}",
    "worksheet cells": "{MAX_SHEET_CELLS}",
    "nesting depth": "{MAX_JSON_DEPTH}",
    "expansion": "{MAX_ARCHIVE_RATIO} times over all layers, "
    "once past {UNCHECKED_ARCHIVE_BYTES:MB}",
    "magnitude of a value": "{MAX_VALUE:power}",
    "rows on the local engine": "{MAX_ROWS}",
    "`-n`": "{MAX_LIST_LENGTH}",
    "`--neighbors`": "{MAX_NEIGHBORS}",
    "`--threads`": "{MAX_THREADS}",
    "items times neighbours": "{MAX_BROADCAST_ENTRIES}",
    "dimensions of an embedding": "{MAX_EMBEDDING_DIMENSION}",
    "event types": "{MAX_EVENT_TYPES}",
    "`--where`, `--boost` or `--max-per` options": "{MAX_REPEATED_RULES}",
    "length in characters": "{MAX_CONDITION_LENGTH}",
    "nested parentheses": "{MAX_CONDITION_DEPTH}",
    "operators and functions": "{MAX_CONDITION_OPERATIONS}",
    "`LIKE`, text functions": "{MAX_CONDITION_TEXT_SCANS}",
    "characters in a pattern": "{MAX_CONDITION_PATTERN_LENGTH}",
    "wildcards in a pattern": "{MAX_CONDITION_WILDCARDS}",
    "`n`": "{MAX_HTTP_LIST_LENGTH}",
    "ids in a history or rule": "{MAX_HTTP_IDS}",
    "batch size": "{MAX_HTTP_BATCH_SIZE}, and {MAX_HTTP_BATCH_ITEMS} divided by `n`",
    "query string": "{MAX_HTTP_QUERY_BYTES:kB}",
    "request body": "{MAX_HTTP_BODY_BYTES:MB}",
}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if CODE_BLOCK.search(page.read_text())],
    ids=lambda page: page.name,
)
def test_examples_run(page, cli):
    for directory in (".", "examples"):
        shutil.copytree(ROOT / "examples", directory, dirs_exist_ok=True)
    for language, block in CODE_BLOCK.findall(page.read_text()):
        if language == "python":
            exec(block, {})
        elif language == "console":
            command, _, expected = block.removeprefix("$ howdah ").partition("\n")
            assert split_and_round(cli(command).out) == split_and_round(expected)
        else:
            for line in block.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "howdah"
                cli(*map(UserString, arguments))  # so that none is split at its spaces


def split_and_round(text):
    return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.2f}", text).split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("path", RENDERERS, ids=lambda path: path.name)
def test_generated_file_is_current(path):
    assert path.read_text(encoding="utf-8") == RENDERERS[path](), "run `python3 dev.py generate`"


def test_library_reference_has_every_name():
    page = (ROOT / "docs/library.md").read_text()
    assert [name for name in howdah.__all__ if not re.search(rf"`(howdah\.)?{name}\b", page)] == []


class LimitFormatter(string.Formatter):
    def format_field(self, value, unit):
        if unit == "power":
            return "10" + f"{math.log10(value):g}".translate(
                str.maketrans(string.digits, "⁰¹²³⁴⁵⁶⁷⁸⁹")
            )
        return f"{value / {'kB': 2**10, 'MB': 2**20}[unit]:g} {unit}" if unit else f"{value:,}"


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.isupper()])
def test_limit_matches_its_documented_row(name):
    labels = [label for label, text in LIMIT_ROWS.items() if re.search(rf"{{{name}\b", text)]
    assert labels, f"add {name} to LIMIT_ROWS and to docs/limits.md"
    page = (ROOT / "docs/limits.md").read_text()
    for label in labels:
        cells = re.findall(rf"^\| {re.escape(label)}[^|]* \| (.*) \|$", page, re.MULTILINE)
        expected = LimitFormatter().format(LIMIT_ROWS[label], **vars(limits))
        assert [cell.split(";")[0] for cell in cells] == [expected]


def test_example_files_match_their_generator():
    runpy.run_path(str(ROOT / "examples/make_example.py"))["main"](Path())
    for path in (ROOT / "examples").glob("*.csv"):
        assert Path(path.name).read_bytes() == path.read_bytes()
