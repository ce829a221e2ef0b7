from kuntur._cli.listing.table import Column, table

COLUMNS = [
    Column("NAME", lambda row: row[0], elastic=True),
    Column("N", lambda row: row[1], right=True),
]


def lines(*rows, screen=None):
    return "".join(table(COLUMNS, rows, screen)).splitlines()


def test_wide_and_combining_characters_line_up():
    assert lines(("日本語", "1"), ("cafe\u0301", "三"), ("abc", "333")) == [
        "NAME     N",
        "日本語   1",
        "cafe\u0301    三",
        "abc    333",
    ]


def test_a_wide_cell_is_cut_to_the_screen():
    _, wide, narrow = lines(("語" * 12, "1"), ("a" * 30, "2"), screen=20)
    assert (wide, narrow) == ("語" * 7 + "...  1", "a" * 15 + "... 2")
