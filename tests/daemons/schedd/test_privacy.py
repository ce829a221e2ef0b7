import pytest

from kuntur._rpc.identity import Identity, Role
from kuntur.classad._ad import Ad
from kuntur.daemons.schedd.listing import Listing
from kuntur.daemons.schedd.privacy import view_for

URL = "https://ada:hunter2@host/x?key=hunter2#hunter2"
COMMON = Ad.of(Owner="ada", TransferInput=f"a,{URL}", OutputDestination=URL)


@pytest.mark.parametrize("names", [[], ["TransferInput"], ["OutputDestination"], ["Alias"]])
@pytest.mark.parametrize("reader", ["ada", "eve"])
def test_only_its_owner_sees_the_secrets_of_a_jobs_urls(reader, names):
    job = Ad({"Alias": "TransferOutputRemaps"}, COMMON)
    job.set("TransferOutputRemaps", rf"out = {URL}\;hunter2; b = c")
    [row] = Listing(names, view_for(Identity(reader, frozenset({Role.SUBMIT})))).rows([job])
    assert ("hunter2" in str(row.texts())) == (reader == "ada")
    assert "host/x" in str(row.texts())
