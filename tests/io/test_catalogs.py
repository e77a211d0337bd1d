"""Catalogs and id lists, in the layouts of well-known datasets."""

from datetime import date, datetime
from pathlib import Path

import polars as pl
import pytest

import howdah
from howdah.core.ids import IdMap
from howdah.io.id_lists import read_exclusions, read_ids, resolve_spellings

from helpers.catalogs import read_catalog
from helpers.inputs import write_file

LOG = pl.DataFrame({"user": ["u", "u", "v"], "item": ["1", "2", "2"]})
GENRE_INDICATORS = "|0|1" + "|0" * 17, "|0" * 8 + "|1" + "|0" * 5 + "|1" + "|0" * 4
LAYOUTS = {
    "u.item": (
        f"1|Pêche, La (1995)|01-Jan-1995||http://x.example/a%20b{GENRE_INDICATORS[0]}\n"
        f"2|Heat (1995)|01-Jan-1995||http://x.example/c{GENRE_INDICATORS[1]}\n".encode("latin-1"),
        ["Pêche, La (1995)", "Heat (1995)"],
        [["Action"], ["Drama", "Romance"]],
    ),
    "movies.csv": (
        'movieId,title,genres\r\n1,"One, The",Comedy|Drama\r\n2,Two,(no genres listed)\r\n',
        ["One, The", "Two"],
        [["Comedy", "Drama"], []],
    ),
    "movies.dat": (
        "1::Star: One (1999)::War|drama\n2::Two (2000)::Drama\n",
        ["Star: One (1999)", "Two (2000)"],
        [["Drama", "War"], ["Drama"]],
    ),
    "books.csv": (
        '"ISBN";"Book-Title";"Book-Author"\n'
        '"1";"\\"A\\" Is for Apple";"X"\n"2";"Tom &amp; Co";"Y"\n',
        ['"A" Is for Apple', "Tom &amp; Co"],
        [[], []],
    ),
    "artists.dat": (
        'id\tname\turl\n1\t"Odd Al" Smith\thttp://a.example\n2\tSix 5\'9"\thttp://b.example\n',
        ['"Odd Al" Smith', "Six 5'9\""],
        [[], []],
    ),
    "song_data.csv": (
        "user_id,song_id,listen_count,title,artist_name\nx,2,1,Two,B\ny,1,2,One,A\nz,2,1,Two,B\n",
        ["One", "Two"],
        [[], []],
    ),
    "tracks.txt": (
        "TRA<SEP>1<SEP>The Band<SEP>Song One\nTRB<SEP>2<SEP>The Band<SEP>Song Two\n",
        ["Song One", "Song Two"],
        None,
    ),
    "orders.csv": (
        "InvoiceNo,StockCode,Description\n2,1,RED MUG\n2,1,damaged\n3,1,RED MUG\n4,2,\n",
        ["RED MUG", "2"],
        [[], []],
    ),
    "movie_titles.csv": (
        "1,1970,Rain, Rust, and Tin\n2,1992,Orchard, The\n" + "9,1999,Other\n" * 5,
        ["Rain, Rust, and Tin", "Orchard, The"],
        [[], []],
    ),
    "own_log.csv": (
        "1,2,5,The Two\n2,1,4,The One\n1,1,3,The One\n2,2,3,The Two\n1,2,1,The Two\n" * 2,
        ["The One", "The Two"],
        None,
    ),
    "commas.csv": (
        'id,title,genres\n1,One,"War, Drama"\n2,Two,Drama\n',
        ["One", "Two"],
        [["Drama", "War"], ["Drama"]],
    ),
    "comma_in_name.csv": (
        'id,title,category\n1,One,"Home, Garden"\n2,Two,Toys\n',
        ["One", "Two"],
        [["Home, Garden"], ["Toys"]],
    ),
    "stock.csv": ("sku,price,in stock,brand\n1,$5,yes,A\n2,$6,no,A\n", ["1", "2"], [[], []]),
    "shop.csv": (
        "Our products\n\nProduct Name;CATEGORY;SKU\nPen;Desk;1\nInk;Desk;2\n",
        ["Pen", "Ink"],
        [["Desk"], ["Desk"]],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_is_inferred_without_options(name):
    content, titles, categories = LAYOUTS[name]
    catalog = read_catalog(write_file(name, content))
    assert catalog.titles.to_list() == titles
    if categories:
        actual, matrix = [[], []], catalog.categories
        for item, category in zip(matrix.get_row_indices(), matrix.columns, strict=True):
            actual[item].append(catalog.category_names[category])
        assert actual == categories


def test_later_parts_reuse_the_id_column_of_the_first_matching_part():
    write_file("parts/0.csv", "a,b,title\n8,9,Other\n")
    write_file("parts/1.csv", "a,b,title\n7,1,One\n")
    write_file("parts/2.csv", "a,b,title\n1,2,Two\n")
    assert read_catalog("parts").titles.to_list() == ["One", "Two"]


def test_narrower_part_gets_its_own_schema():
    write_file("parts/0.csv", "1,1995,x,The One\n")
    write_file("parts/1.csv", "2,The Two\n")
    assert read_catalog("parts").titles.to_list() == ["The One", "The Two"]


def test_unknown_catalog_column_names_the_option():
    with pytest.raises(howdah.DataError, match='no column "name" for catalog_title') as raised:
        read_catalog(write_file("c.csv", "id,title\n1,One\n"), catalog_title="name")
    assert (raised.value.source, raised.value.value) == ("c.csv", "name")


def test_options_override_inference():
    catalog = write_file("c.csv", "a,b,c,d\n1,2,x,y\n2,1,z,y\n")
    lists = howdah.recommend(
        LOG, catalog=catalog, catalog_id="b", catalog_title=3, catalog_category="d", category="Y"
    )
    assert lists["title"].to_list() == ["z"]


def test_items_without_a_title_are_counted(cli):
    LOG.write_csv("log.csv")
    result = cli("count log.csv --catalog", write_file("c.csv", "id,title\n1,One\n"))
    assert result.rows[1:] == [["2", "2", "2"], ["1", "1", "One"]]
    assert "1 without one" in result.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,title,year\n8,Eight,1\n9,Nine,1\n", "matches no item"),
        ("", "is empty"),
    ],
)
def test_catalog_without_matching_items_is_rejected(content, cause):
    with pytest.raises(howdah.DataError, match=cause):
        howdah.fit(LOG, catalog=write_file("c.csv", content))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("7\n007\n7\n", ["7", "007"]),
        ("userID\n7\n\n 007 \n", ["7", "007"]),
        ("Our best customers\nUser\nann\n", ["ann"]),
        ("7,007\n", ["7", "007"]),
        ('"Age";"User-ID"\n"30";"7"\nNULL;"ann"\n', ["7", "ann"]),
        ("7|24|M\n007|53|F\n", ["7", "007"]),
        ("Smith, John\nDoe, Jane\n", ["Smith, John", "Doe, Jane"]),
        ("ann\n7\n007\n", ["ann", "7", "007"]),
        ("whole milk\nrye bread\n", ["whole milk", "rye bread"]),
        ("", []),
    ],
)
def test_id_list_layout_is_inferred(content, expected):
    known_ids = pl.Series(["7", "007", "ann", "Smith, John"])
    assert read_ids(write_file("ids.txt", content), "user", known_ids).to_list() == expected


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("price", ["19,99", "1.234,5"], [19.99, 1234.5]),
        ("price", ["$1,234.50", "-$3"], [1234.5, -3.0]),
        ("price", ["12,50 €", "N/A"], [12.5, None]),
        ("price", ["5 €", "$6"], ["5 €", "$6"]),
        ("price", ["1,234", "2,500"], ["1,234", "2,500"]),
        ("price", ["5", "on request"], ["5", "on request"]),
        ("stock", ["12", ""], [12, None]),
        ("flag", ["Yes", "FALSE"], [True, False]),
        ("flag", ["1", "0"], [True, False]),
        ("postal", ["01234", "56789"], ["01234", "56789"]),
        ("brandId", ["1", "0"], ["1", "0"]),
        ("size", ["32F", "34"], ["32F", "34"]),
        ("added", ["31/01/2024", "01/02/2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        ("added", ["03/01/2024", "01/02/2024"], ["03/01/2024", "01/02/2024"]),
        ("added", ["2024-01-31 10:00+01:00", ""], [datetime(2024, 1, 31, 9), None]),
        ("colors", ["red | blue", "red"], [["red", "blue"], ["red"]]),
        ("colors", ["['red', 'a, b']", "[]"], [["red", "a, b"], []]),
        ("sizes", ["38|39|40", "41|42|43"], [["38", "39", "40"], ["41", "42", "43"]]),
        ("vector", ["[0.5, -1, 2e0]", ""], [[0.5, -1.0, 2.0], None]),
        ("empty", ["", ""], [None, None]),
    ],
)
def test_attribute_type_is_inferred(name, cells, expected):
    path = write_file("c.csv", f"id;title;{name}\n2;Two;{cells[1]}\n1;One;{cells[0]}\n")
    values = read_catalog(path).get_attribute(name.upper(), "where").to_list()
    assert repr(values) == repr(expected)


def test_parquet_keeps_its_types():
    pl.DataFrame(
        {
            "id": [2, None, 1],
            "price": pl.Series([19.99, None, float("nan")], dtype=pl.Float32),
            "stock": pl.Series([1, None, 0], dtype=pl.UInt8),
            "tags": [["a|b", "c"], None, None],
            "vector": [[1.0, 0.5], None, []],
            "brand": pl.Series(["x", None, "y"], dtype=pl.Categorical),
            "*": [date(2024, 1, 31), None, None],
        }
    ).write_parquet("c.parquet")
    assert read_catalog("c.parquet").attributes.rows() == [
        ("1", None, 0, None, None, "y", None),
        ("2", 19.99, 1, ["a|b", "c"], [1.0, 0.5], "x", date(2024, 1, 31)),
    ]


@pytest.mark.parametrize("is_update", [False, True])
def test_later_source_replaces_only_its_non_null_values(is_update):
    first = write_file("a.csv", "id,title,genre,price,size\n1,One,War,5,S\n2,Two,Drama,6,M\n")
    second = write_file("b.csv", "SKU,brand,type,PRICE,size\n2,Acme,box,6.5,40\n1,Zed,box,,\n")
    catalog = (
        read_catalog(second, base=read_catalog(first))
        if is_update
        else read_catalog([first, second])
    )
    assert (catalog.titles.to_list(), catalog.category_names) == (["One", "Two"], ["Drama", "War"])
    assert catalog.attributes["price", "size", "brand"].rows() == [
        (5.0, "S", "Zed"),
        (6.5, "40", "Acme"),
    ]


def test_update_changes_titles_and_categories_of_its_items_only():
    base = read_catalog(write_file("a.csv", "id,title,genre\n1,One,War\n2,Two,Drama\n"))
    catalog = read_catalog(write_file("b.csv", "id,name,genre\n2,Deux,Art|War\n"), base=base)
    assert catalog.titles.to_list() == ["One", "Deux"]
    assert catalog.category_lists.to_list() == [["War"], ["Art", "War"]]
    assert read_catalog(None, base=base) is base


def test_new_items_follow_the_known_ones_in_text_order():
    first = write_file("a.csv", "id,title,genre\n9,Nine,War\n2.0,Two,Art\n,Blank,Art\n")
    second = write_file("b.csv", "id,price\n10,3\n9,4\n")
    catalog = read_catalog([first, second], keep_new_items=True)
    assert catalog.item_ids.to_list() == ["1", "2", "10", "9"]
    assert catalog.titles.to_list() == ["1", "Two", "10", "Nine"]
    assert catalog.category_lists.to_list() == [None, ["Art"], None, ["War"]]
    assert catalog.attributes["price"].to_list() == [None, None, 3, 4]
    with pytest.raises(howdah.DataError, match="matches no item"):
        read_catalog([first, write_file("c.csv", "user,age\n77,30\n")], keep_new_items=True)


def test_log_gives_only_the_attributes_of_items():
    log = (
        "email,item,title,rating,review,price\na@x,1,One,5,,3\na@x,2,Two,4,mine,7\na@x,2,Two,1,,7\n"
    )
    assert read_catalog(write_file("log.csv", log)).attributes.columns == ["item", "title", "price"]


def test_repeated_row_of_a_catalog_takes_the_later_value():
    catalog = read_catalog(write_file("c.csv", "id,price\n1,5\n2,6\n1,7\n"))
    assert catalog.attributes["price"].to_list() == [7, 6]


def test_column_numbers_do_not_apply_to_another_layout():
    sources = [write_file("a.csv", "id,label,x\n1,One,y\n"), write_file("b.csv", "id,price\n1,5\n")]
    catalog = read_catalog(sources, catalog_title=2, catalog_text=[3, "LABEL"])
    assert (catalog.titles.to_list(), catalog.text_columns) == (["One", "2"], ("x", "label"))
    with pytest.raises(howdah.UsageError, match=r'catalog_text.*Did you mean "label"'):
        read_catalog(sources, catalog_text="lable")


def test_catalog_flag_is_repeatable(cli):
    LOG.write_csv("log.csv")
    write_file("a.csv", "id,title\n1,One\n")
    write_file("b.csv", "id,title\n2,Two\n")
    command = "count log.csv --catalog a.csv --catalog b.csv"
    assert cli(command).rows[1:] == [["2", "2", "Two"], ["1", "1", "One"]]
    assert "is an input" in cli(command, "-o b.csv --overwrite", status=1).err


def test_other_spelling_resolves_only_to_a_single_match():
    known = IdMap(pl.Series(["9", "5.0", "0042", "07", "7", "0", "a", "03", "003"]))
    expected = {"9.0": 0, "09": 0, "5": 1, "42.00": 2, "07": 3, "7": 4, "0.0": 5}
    expected |= dict.fromkeys(["007", "7.0", "3", "9.5", "90", "0a", "A", ""], -1)
    for repeat_count in (1, 5):  # a long list is joined instead of scanned
        indices = resolve_spellings(pl.Series([*expected] * repeat_count), known)
        assert indices.tolist() == [*expected.values()] * repeat_count


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1\n2\n1\n", [("1",), ("2",)]),
        ("1,2\n", [("1",), ("2",)]),
        ("1,Old stock\n2,Recalled\n", [("1",), ("2",)]),
        ("title,item_id\nOne,1\nTwo,2\n", [("1",), ("2",)]),
        ("Product;Customer ID\n1;2\n2;\n", [("1", "2"), ("2", None)]),
        ("user,thing\n1,2\n2,2\n", [("2", "1"), ("2", "2")]),
        ("ann,1.0\nbob,2.0\n", [("1.0", "ann"), ("2.0", "bob")]),
        ("user,item,score,rank,title\n'-x,1,0.5,1,One\n", [("1", "-x")]),
        ("", []),
    ],
)
def test_exclusion_layout_is_inferred(content, expected):
    assert read_exclusions(write_file("x.csv", content), pl.Series(["1", "2"])).rows() == expected


@pytest.mark.parametrize(
    "content", ["1,2\n2,1\n", "ann,1\n", "1,ann\n1,bob\n", "zz,item\nann,1\nbob,1\n"]
)
def test_ambiguous_exclusions_are_refused(content):
    with pytest.raises(howdah.DataError, match=r"ambiguous.*header"):
        read_exclusions(write_file("x.csv", content), pl.Series(["1", "2"]))


@pytest.mark.parametrize("extension", ["tsv", "csv", "parquet", "jsonl"])
def test_saved_result_is_a_table_of_exclusions(cli, extension):
    LOG.write_csv("log.csv")
    cli(f"recommend log.csv --model popular -o out.{extension}")
    exclusions = read_exclusions(Path(f"out.{extension}"), pl.Series(["1", "2"]))
    assert exclusions.rows(named=True) == [{"item": "1", "user": "v"}]
