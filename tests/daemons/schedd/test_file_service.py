import pytest

from kuntur._transfer.files import UserFiles
from kuntur._transfer.plan import Plan
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.file_service import _only
from kuntur.v1.execution_pb2 import Attempt, InputRequest


@pytest.mark.parametrize(
    ("wanted", "path"),
    [
        ("one", "one"),
        ("set/two", "set/two"),
        ("three", "loose/three"),
        *((name, None) for name in ("other", "set/../other", "../other", "/other", "set/\0")),
    ],
)
def test_a_startd_can_ask_for_one_input_and_for_nothing_else(tmp_path, wanted, path):
    for name in ("one", "set/two", "loose/three", "other"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    job = Ad.of(Iwd=str(tmp_path), TransferExecutable=False, TransferInput="one,set,loose/")
    found = _only(UserFiles(), Plan(job).inputs(), wanted)
    assert [each.path for each in found] == ([f"{tmp_path}/{path}"] if path else [])


def test_an_older_daemons_request_for_inputs_is_the_same_on_the_wire():
    fields = {"queue": "q", "cluster": 1, "proc": 2, "number": 3}
    assert InputRequest(**fields).SerializeToString() == Attempt(**fields).SerializeToString()
    assert {field.name for field in Attempt.DESCRIPTOR.fields} == fields.keys()
