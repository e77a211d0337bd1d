"""`count` and `tags`. tests/contract/ compares both with a Counter on every engine."""

import polars as pl

import howdah
from howdah.jobs import summaries

from helpers.inputs import write_file


def test_merging_counts_releases_the_text_of_merged_batches(monkeypatch):
    merged_sizes, sum_counts = [], summaries._sum_counts

    def record_size_and_sum(frames):
        tables = (frame.to_arrow(compat_level=pl.CompatLevel.newest()) for frame in frames)
        merged_sizes.append(sum(table.get_total_buffer_size() for table in tables))
        return sum_counts(frames)

    monkeypatch.setattr(summaries, "MERGE_ROWS", 2000)
    monkeypatch.setattr(summaries, "_sum_counts", record_size_and_sum)
    summary = summaries._Summary(("user",), fold_case=False)
    batches = (pl.DataFrame({"user": [f"{user:>100}"] * 1000}) for user in range(100))
    counts = summary.merge_counts(map(summary.count_batch, batches))
    assert counts["count"].to_list() == [1000] * 100
    assert len(merged_sizes) > 10, "the patched MERGE_ROWS had no effect"
    assert max(merged_sizes) < 1_000_000


def test_count_accepts_rows_without_user_and_single_column_files(cli):
    write_file("log.csv", 'CustomerID,StockCode\n,"é ""x"""\n1,"é ""x"""\n1,5009\n')
    assert cli("count log.csv --format mrjob").out == '"\\u00e9 \\"x\\""\t2\n"5009"\t1\n'
    assert howdah.count(write_file("ids.txt", "10\n9\n10\n2\n"), top=2).rows() == [
        ("10", 2),
        ("2", 1),
    ]


def test_tags_are_trimmed_sorted_and_optionally_case_folded(cli):
    tags = [" Pixar ", "pixar", "toy story", "Animation", "", '"a, ""b"""', "pixar"]
    write_file(
        "tags.csv",
        "userId,movieId,label2\n" + "".join(f"{n},10,{t}\n" for n, t in enumerate(tags)) + ",9,x\n",
    )
    result = cli("tags tags.csv --format hadoop --tag-column label2")
    assert result.out == '9\tx\n10\tpixar, a, "b", Animation, Pixar, toy story\n'
    assert "1 row with no tag" in result.err
    assert howdah.tags("tags.csv", fold_case=True)["tags"][1].to_list() == [
        "pixar",
        'a, "b"',
        "animation",
        "toy story",
    ]
