import csv

import pytest

from kuntur._cli.spreadsheet import csv_lines


def read_back(cell):
    [[_, found]] = csv.reader(csv_lines([["x", cell]]))
    return found


@pytest.mark.parametrize(
    "cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "\r=1", "\uff1d1", "-1\n=2", "--fast"]
)
def test_a_formula_stays_text(cell):
    assert read_back(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-1", "-0.5", "-.5", "-1e-3", "+2", "a=b", 'a,"b"\r=1', ""])
def test_anything_else_is_kept_as_it_is(cell):
    assert read_back(cell) == cell


def test_a_formula_cannot_be_split_out_of_a_cell():
    assert list(csv_lines([["a;=1+1", "b\t=1+1", "c"]])) == ['"a;=1+1","b\t=1+1",c\n']
