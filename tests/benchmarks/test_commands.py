import sys
from importlib import import_module

import pytest


@pytest.mark.parametrize(
    ("name", "words", "complaint"),
    [
        ("backfill", "--seconds nan", "nan is not a number above 0"),
        ("cgroup_cost", "--rounds 1", "unrecognized arguments"),
        ("churn", "--json /no/such/file", "cannot write /no/such/file"),
        ("compare", "--rounds 0", "0 is not a whole number above 0"),
        ("dags", "--rounds 0", "0 is not a whole number above 0"),
        ("fair_share", "--plot /no/such/file", "argument --plot"),
        ("rank_agreement", "--dry-run", "unrecognized arguments"),
        ("scale.collector", "0", "0 is not a whole number above 0"),
        ("sharing", "--alone", "unrecognized arguments"),
        ("tail.__main__", "--seeds 1.5", "1.5 is not a whole number above 0"),
        ("tasks", "--workers -1", "-1 is not a whole number above 0"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_is_measured(
    name, words, complaint, monkeypatch, capsys
):
    monkeypatch.setattr(sys, "argv", [name, *words.split()])
    with pytest.raises(SystemExit, match=r"^2$"):
        import_module(f"benchmarks.{name}").main()
    assert complaint in capsys.readouterr().err
