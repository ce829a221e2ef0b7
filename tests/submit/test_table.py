import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur._errors import KunturError
from kuntur._submit.table import read_table

PLACES = [["New York", "1"], ["Lima", "2"]]


def rows(text, names="city n", source="items.csv"):
    return [fields for _, fields in read_table(text, source, names.split()).rows]


@pytest.mark.parametrize(
    "text",
    [
        "New York,1\nLima,2",
        '"New York","1"\n"Lima","2"\n',
        "New York;1\nLima;2\n",
        "New York\t1\nLima\t2\n",
        "New York , 1 \n\n,,\n Lima ,2,,\n",
        "sep=|\nNew York|1\nLima|2\n",
        "```csv\nNew York,1\nLima,2\n```\n",
        "# places\nNew York,1\nLima,2\n",
        "City,N\nNew York,1\nLima,2\n",
        '"city";"n";;\nNew York;1;;\nLima;2;;\n',
        "Places to visit,\n\ncity,n\nNew York,1\nLima,2\n",
        'n,note,city\n1,"a, b",New York\n2,,Lima\n',
        'city n\n"New York" 1\nLima 2\n',
    ],
)
def test_a_table_however_it_was_saved(text):
    assert rows(text) == PLACES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.dat x,y\nb.dat z,w", [["a.dat", "x,y"], ["b.dat", "z,w"]]),
        ("a one;two", [["a", "one;two"]]),
        ("a , b", [["a", "b"]]),
        ('''a, "-m 'x y'"''', [["a", '''"-m 'x y'"''']]),
        ('"a b" c', [["a b", "c"]]),
        ('a,"b, c"', [["a", "b, c"]]),
        ("a, b\x1fc d", [["a, b", "c d"]]),
        ("#ff0000 red", [["#ff0000", "red"]]),
        ("a", [["a", ""]]),
    ],
)
def test_other_files_split_at_spaces_too(text, expected):
    assert rows(text, source="items.txt") == expected


def test_a_short_row_does_not_change_how_the_others_split():
    assert rows("New York,1\nLima") == [["New York", "1"], ["Lima", ""]]


def test_decimal_commas():
    assert rows("0,5;a\n1,5;b") == [["0,5", "a"], ["1,5", "b"]]


def test_one_variable_takes_the_whole_line():
    assert rows('x\n"a b"\nx\nc, d', "x", "items.txt") == [['"a b"'], ["x"], ["c, d"]]
    assert rows('"x"\n"a, ""b"""\nc, d', "x") == [['a, "b"'], ["c, d"]]


def test_a_header_gets_a_notice():
    (notice,) = read_table("\ncity,n\nLima,2", "items.csv", ["city", "n"]).notices
    assert str(notice).startswith("items.csv:2: this line names the columns")


def test_a_title_and_a_total_get_a_notice():
    notices = read_table("Cities,\na,1\nb,2\nc,3\n,6", "items.csv", ["city", "n"]).notices
    assert [(notice.place.line, notice.cause.split()[-1]) for notice in notices] == [
        (1, "n"),
        (5, "city"),
    ]


DATA = "New York,1,0.5\nLima,2,1.5\nOslo,4,2\n"


def cities(folder, table, chosen=""):
    folder.write({"t.csv": table})
    ads = folder.ads(f'shell = true\n+City = "$(city)"\nqueue city, n, rate from {chosen} t.csv')
    return [ad.string("City") for ad in ads]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (f"Places to visit,,\n,,\n{DATA}", "t.csv:1: the row 'Places to visit' looks like a title"),
        (f"city,n,rate\n,-,kg\n{DATA}", "t.csv:2: the row '-, kg' looks like a row of units"),
        (f"town,n,rate\n{DATA}", "t.csv:1: .* a header, but not for city, n, rate"),
        (f"{DATA}Total,7,4.00", "t.csv:4: the row 'Total, 7, 4.00' looks like a total"),
    ],
)
def test_a_row_that_can_hardly_be_a_job_is_refused(folder, table, message):
    with pytest.raises(KunturError, match=f"{message}; remove it"):
        cities(folder, table)


@pytest.mark.parametrize("table", [f"base,,\n{DATA}", f"base,no,no\n{DATA}", f"{DATA}total,9,9"])
def test_an_odd_row_that_may_be_a_job_gets_a_warning(folder, table):
    assert len(cities(folder, table)) == 4
    assert any("this row makes a job with" in warning for warning in folder.warnings)


@pytest.mark.parametrize(
    ("table", "chosen"),
    [
        (f"{DATA}Total,7,4", "[:-1]"),
        (f"city,n,rate\n{DATA}", "[1:]"),
        (f"city,n,rate\n{DATA}Rome,1,1", "[1:4]"),
        (f"town,n,rate\n{DATA}", "[1:]"),
    ],
)
def test_a_slice_leaves_out_a_header_or_a_total_and_no_more(folder, table, chosen):
    assert cities(folder, table, chosen) == ["New York", "Lima", "Oslo"]


def test_a_no_break_space_is_kept_with_a_warning(folder):
    assert cities(folder, "Lima,1,1\nNew\xa0York,2,2") == ["Lima", "New\xa0York"]
    assert folder.warnings[0].startswith(r"t.csv:2: 'New\xa0York 2 2' has a no-break space")
    folder.ad("arguments = -n\xa05")
    assert folder.warnings[0].startswith(r"job.sub:2: '-n\xa05' has a no-break space")


def test_a_cell_with_a_line_break_is_refused():
    with pytest.raises(KunturError, match=r"items\.csv:2: a quoted field is not closed"):
        rows('city,n\n"New\nYork",1')


CELL = st.text("ab ,;\"'", max_size=5).map(lambda text: f"x{text}x")


@given(st.lists(st.lists(CELL, min_size=3, max_size=3), min_size=1), st.sampled_from(",;\t"))
def test_any_cells_survive_quoting(table, mark):
    lines = [mark.join('"' + cell.replace('"', '""') + '"' for cell in row) for row in table]
    assert rows("\n".join(lines), "p q r") == table


def test_from_table_takes_its_variables_from_the_header(folder):
    folder.write({"t.txt": "city,n\r\nNew York,1\r\n".encode("utf-16")})
    (ad,) = folder.ads('shell = true\n+City = "$(city)"\n+N = $(n)\nqueue from table t.txt')
    assert (ad.string("City"), ad.integer("N")) == ("New York", 1)


@pytest.mark.parametrize(("row", "warns"), [("a,b,c", True), ('"a,1",b,', False)])
def test_a_column_that_has_values_but_no_name_is_warned_of(folder, row, warns):
    folder.write({"t.csv": f"One,Two,\n{row}\n"})
    warnings = folder.describe("shell = true\nqueue from table t.csv").warnings
    assert any("t.csv:1: the header has no name" in str(each) for each in warnings) == warns


def test_a_bad_item_is_named(folder):
    folder.write({"t.csv": "1GB\n2 lots\n"})
    message = folder.refusal("shell = true\nrequest_memory = $(m)\nqueue m from t.csv")
    assert message.startswith("job.sub:2: request_memory: '2 lots' is not an amount")
    assert "t.csv:2" in message
