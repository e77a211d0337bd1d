"""The `encode` job."""

from pathlib import Path

from helpers.inputs import write_file


def test_ids_are_numbered_by_first_occurrence(cli):
    cli(
        "encode -o out",
        write_file("log.csv", "user;item;plays\nzed;007;4.50\n;x;1\nann;7;\nzed;7;2\nzed;7;2\n"),
    )
    files = {path.name: path.read_text() for path in Path("out").iterdir()}
    assert files == {
        "triplets.csv": "1,1,4.50\n2,2,\n1,2,2\n1,2,2\n",
        "users.csv": "zed,1\nann,2\n",
        "items.csv": "007,1\n7,2\n",
    }
    cli("encode log.csv -o out --overwrite")
