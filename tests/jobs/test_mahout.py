"""Mahout's commands and the five documented workflows. tests/contract/ has the recorded cases."""

from pathlib import Path

import pytest

from helpers.inputs import create_random_log, write_file
from helpers.mahout_cases import CASES, assert_case_matches
from helpers.results import read_part_files

RATINGS = CASES.parent / "inputs/ratings.csv"


@pytest.mark.parametrize("command", ["recommenditembased", "itemsimilarity"])
def test_output_has_hadoop_layout_and_no_temporary_directory(command, cli):
    cli(command, "--input", RATINGS, "--output out --tempDir temp")
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["_SUCCESS", "part-r-00000"]
    assert not Path("temp").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "recommenditembased --input=LOG --output=out --booleanData",
        "org.apache.mahout.cf.taste.hadoop.item.RecommenderJob -i LOG -o out -b TRUE",
        "recommenditembased -Dmapred.input.dir=LOG -D mapred.output.dir=out "
        "-conf x -jt local -fs file:/// -b",
        "recommenditembased -i LOG -o out -b yes "
        "-s org.apache.mahout.math.CooccurrenceCountSimilarity --startPhase 0",
    ],
)
def test_alternative_flag_syntax_is_accepted(arguments, cli):
    write_file("log.csv", RATINGS.read_bytes())
    cli(arguments.replace("LOG", "log.csv"))
    assert_case_matches(CASES / "rec-cooccurrence-boolean", "out")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--sequencefileOutput", "--sequencefileOutput is not supported"),
        ("--startPhase 2", "--startPhase is not supported"),
        ("--endPhase 1", "--endPhase is not supported"),
        ("-s SIMILARITY_UNCENTERED_COSINE", "SIMILARITY_UNCENTERED_COSINE"),
        ("-n 0", "--numRecommendations"),
        ("-b maybe", "--booleanData"),
        ("-uif a --usersFile b", "cannot be combined"),
        ("-opfsm out/inside", "separate directories"),
    ],
)
def test_unsupported_flag_is_rejected_by_name(flags, cause, cli):
    assert cause in cli("recommenditembased -o out -i", RATINGS, flags, status=2).err


def test_item_rated_zero_is_never_recommended(cli):
    frame = create_random_log(1, values=(0, 1, 5))
    frame.write_csv("log.csv")
    cli("recommenditembased -i log.csv -o out -mxp 2 -n 40")
    lines = (line.split("\t") for line in read_part_files("out").splitlines())
    recommended_pairs = {
        (int(user), int(entry.split(":")[0]))
        for user, body in lines
        for entry in body[1:-1].split(",")
    }
    assert recommended_pairs
    assert not recommended_pairs & set(frame.select("user", "item").rows())


@pytest.mark.parametrize("limit_flag", ["--maxPrefs", "--maxPrefsPerUser"])
def test_sampling_requires_a_limit_flag_and_is_deterministic(limit_flag, cli):
    create_random_log(2).write_csv("log.csv")
    create_random_log(2).reverse().write_csv("reversed.csv")
    runs = [
        "log.csv",
        f"log.csv {limit_flag} 999",
        f"log.csv {limit_flag} 5",
        f"reversed.csv {limit_flag} 5",
        f"log.csv {limit_flag} 5 --randomSeed 9",
    ]
    results = [
        cli(f"itemsimilarity -o {index} -i {run}") and read_part_files(str(index))
        for index, run in enumerate(runs)
    ]
    assert results[0] == results[1] != results[2] == results[3] != results[4]


def test_id_containing_a_delimiter_fails_only_if_written(cli):
    write_file("log.tsv", "1\ta:b\n1\tc\n2\ta:b\n")
    assert "Wrote 1 recommendation to valid" in cli("recommenditembased -i log.tsv -o valid -b").err
    assert read_part_files("valid") == "2\t[c:1.0]\n"
    write_file("log.tsv", "1\ta:b\n1\tc\n2\tc\n")
    stderr = cli("recommenditembased -i log.tsv -o out -b -opfsm pairs", status=1).err
    assert "another format" in stderr
    assert "Wrote" not in stderr
    assert sorted(path.name for path in Path().iterdir()) == ["log.tsv", "valid"]


def get_recommended_rows(result):
    return [row for row in result.rows if row[1] == "recommended"]


def test_movielens_workflow(cli):
    create_random_log(3).with_columns(time=881250949).write_csv(
        "u.data", separator="\t", include_header=False
    )
    write_file(
        "u.item", "".join(f"{n}|Café {n} (1995)|01-Jan-1995|\n" for n in range(40)), "latin-1"
    )
    cli("recommenditembased -s SIMILARITY_COOCCURRENCE --input u.data --output output")
    rows = get_recommended_rows(cli("show u.data 4 --catalog u.item --recommendations output"))
    assert [row[6] for row in rows] == [f"Café {row[2]} (1995)" for row in rows]
    assert f"4\t[{','.join(f'{row[2]}:{row[4]}' for row in rows)}]" in read_part_files("output")


def test_million_song_workflow_with_text_and_encoded_ids(cli):
    create_random_log(4, text=True).write_csv("triplets.txt", separator="\t", include_header=False)
    flags = "-s SIMILARITY_COSINE -b -n 3"
    cli(
        "recommenditembased -i triplets.txt -o direct --usersFile",
        write_file("users.txt", "u5\n"),
        flags,
    )
    cli("encode triplets.txt -o encoded")
    users, items = (
        dict(line.split(",") for line in Path(f"encoded/{n}.csv").read_text().split())
        for n in ("users", "items")
    )
    cli(
        "recommenditembased -i encoded/triplets.csv -o numbered --usersFile",
        write_file("numbers.txt", users["u5"]),
        flags,
    )
    entries = (
        entry.split(":") for entry in read_part_files("direct").removeprefix("u5\t[").split(",")
    )
    assert read_part_files("numbered") == f"{users['u5']}\t[" + ",".join(
        f"{items[i]}:{s}" for i, s in entries
    )


def test_book_crossing_workflow(cli):
    def write_quoted_csv(name, header, rows):
        write_file(
            name,
            "".join(";".join(f'"{c}"' for c in row) + "\r\n" for row in [header, *rows]),
            "latin-1",
        )

    write_quoted_csv(
        "ratings.csv",
        ("User-ID", "ISBN", "Book-Rating"),
        ((u, f"{i:09}X", int(r)) for u, i, r in create_random_log(5).rows()),
    )
    write_quoted_csv(
        "users.csv",
        ("User-ID", "Location"),
        ((user, 'århus\n, \\"n/a\\"') for user in range(5, 30)),
    )
    write_quoted_csv(
        "books.csv", ("ISBN", "Book-Title"), ((f"{n:09}X", f"Book {n}") for n in range(40))
    )
    cli(
        "recommenditembased -s SIMILARITY_LOGLIKELIHOOD -i ratings.csv",
        "--usersFile users.csv -o output",
    )
    rows = get_recommended_rows(
        cli("show ratings.csv --recommendations output --first 10 --catalog books.csv")
    )
    assert sorted({int(row[0]) for row in rows}) == list(range(5, 15))
    assert all(row[2] == f"{int(row[6].split()[1]):09}X" for row in rows)


@pytest.mark.parametrize("header", ["", "userId\tmovieId\ttag\ttimestamp\n"])
def test_tag_counting_and_collection_workflows(header, cli):
    rows = [(1, 1, "pixar"), (2, 1, "pixar"), (3, 1, "fun"), (1, 296, "cult")]
    write_file("tags.tsv", header + "".join(f"{u}\t{i}\t{t}\t1445714994\n" for u, i, t in rows))
    assert cli("count tags.tsv --format mrjob").out == '"1"\t3\n"296"\t1\n'
    assert cli("tags tags.tsv --format hadoop").out == "1\tpixar, fun\n296\tcult\n"
