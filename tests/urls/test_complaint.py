import pytest

from kuntur._execute.sandbox import Sandbox
from kuntur._transfer.files import UserFiles
from kuntur._transfer.plan import STDERR, Plan
from kuntur.classad._ad import Ad

URL = "https://ada:hunter2hunter2@host/a"


@pytest.mark.parametrize(
    "line", [f"{'x' * 278} {URL}", f"{URL} {'x' * 4075}"], ids=["end", "start"]
)
def test_a_line_that_is_cut_inside_a_secret_shows_none_of_it(tmp_path, line):
    plan = Plan(Ad.of(Iwd="/", Cmd="/bin/true", Err="err", TransferInput=URL))
    (tmp_path / STDERR).write_text(line)
    complaint = Sandbox(str(tmp_path), plan, Ad(), UserFiles(), transfers=True).last_complaint()
    assert "xxx" in complaint
    assert "hunter" not in complaint
