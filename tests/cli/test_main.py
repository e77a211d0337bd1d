"""Arguments, exit statuses, help, and the modules that start-up imports."""

import os
import re
import subprocess
import sys

import pytest

from howdah.cli.main import howdah as command_group

from helpers.inputs import RATINGS, TAGS, write_file


def test_users_and_rules_are_read_from_files(cli):
    write_file("users.txt", "user\n9\n3\n")
    write_file("only.txt", "1\n2\n3\n")
    write_file("exclude.txt", "2\n")
    rows = cli(
        "recommend", RATINGS, "--users users.txt --only only.txt --exclude exclude.txt --keep-seen"
    ).rows
    assert [row[0] for row in rows[1:]] == ["9", "9", "3", "3"]
    assert {row[1] for row in rows[1:]} == {"1", "3"}


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("recommend missing.csv", 1, "no such file"),
        ("recommend log.csv -n 0", 2, "-n"),
        ("recommend log.csv --neighbors 99999", 2, "--neighbors must be"),
        ("recommend log.csv --model magic", 2, "--model"),
        ("recommend log.csv --user 1 --users log.csv", 2, "not both"),
        ("recommend log.csv -o out.xlsx", 2, "names no format"),
        ("recommend log.csv --encoding klingon", 2, "not a known encoding"),
        ("recommend log.csv --event-weight purchase", 2, "EVENT=NUMBER"),
        ("recommend log.csv --event-weight purchase=2", 1, "no event column"),
        ("recommend log.csv --half-life 3d", 1, "needs timestamps"),
        ("recommend log.csv --master yarn", 2, "needs --engine spark"),
        ("recommend log.csv --engine spark", 2, "Name it with -o"),
        ("recommend log.csv --user-column 9", 1, "no column"),
        ("similar log.csv --item z", 1, 'no item "z"'),
        ("show log.csv 5", 1, 'no user "5"'),
        ("tags log.csv --item-column 2", 1, "--tag-column"),
        ("count log.csv --by user --catalog log.csv", 2, "--by item"),
        ("dance", 2, "No such command"),
    ],
)
def test_error_has_exit_status_and_cause(arguments, status, cause, cli):
    write_file("log.csv", "1,a\n2,b\n")
    result = cli(arguments, status=status)
    assert cause in result.err
    assert result.out == ""


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [("--help", "numpy polars numba rich"), (f"count {TAGS}", "numba"), (f"tags {TAGS}", "numba")],
)
def test_command_does_not_import_unneeded_modules(arguments, forbidden_modules):
    script = f"import sys; from howdah.cli.main import main; main({arguments.split()})"
    script += "; print(*sys.modules, file=sys.stderr)"
    loaded_modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stderr.split()
    assert "howdah.cli.main" in loaded_modules
    assert not set(forbidden_modules.split()) & set(loaded_modules)


@pytest.mark.parametrize("name", command_group.commands)
def test_every_help_has_an_example(name, cli):
    assert re.search(rf"Examples?:\s+howdah {name} ", cli(name, "--help").out)


def test_version_and_completion(cli):
    assert re.fullmatch(r"howdah \d+\.\d+\.\d+\n", cli("--version").out)
    completion_variables = {
        "_HOWDAH_COMPLETE": "bash_complete",
        "COMP_WORDS": "howdah recommend --mod",
        "COMP_CWORD": "2",
    }
    assert (
        subprocess.check_output(["howdah"], env=os.environ | completion_variables)
        == b"plain,--model\n"
    )
