import pytest

from kuntur._errors import KunturError
from kuntur._rpc.identity import Identity, Role
from kuntur._rpc.problems import Denied
from kuntur.daemons.schedd.naming import Naming
from tests.daemons.schedd.bench import Bench, configured

_, CONFIG = configured(
    GROUP_NAMES="physics, open", GROUP_MEMBERS_physics="bob, ada", GROUP_MEMBERS_open="*"
)


def check(role=Role.SUBMIT, groups=(), **texts):
    [job] = Bench().submit(**texts)
    return Naming(Identity("ada", frozenset({role})), CONFIG, frozenset(groups)).check(job, job.ad)


@pytest.mark.parametrize("name", ["", "ada", "physics.ada", "open.ada", "nice-user.ada"])
def test_a_user_may_name_themselves_and_their_groups(name):
    assert check(AccountingGroup=f'"{name}"') == []


@pytest.mark.parametrize(
    ("attribute", "name", "knob"),
    [
        ("AccountingGroup", "bob", "<group>"),
        ("AccountingGroup", ".ada", "<group>"),
        ("AccountingGroup", "physics.bob", "<group>"),
        ("AccountingGroup", "physics.nada", "<group>"),
        ("AccountingGroup", "physics.hep.ada", "physics.hep"),
        ("AccountingGroup", "ada.ada", "ada"),
        ("AcctGroup", "chemistry", "chemistry"),
        ("AcctGroupUser", "bob", "<group>"),
    ],
)
def test_only_an_admin_may_name_anyone_else(attribute, name, knob):
    with pytest.raises(Denied, match=f"GROUP_MEMBERS_{knob}"):
        check(**{attribute: f'"{name}"'})
    assert check(Role.ADMIN, **{attribute: f'"{name}"'}) == []


def test_a_user_cannot_get_a_new_record_by_spelling_their_group_another_way():
    with pytest.raises(Denied, match="write physics"):
        check(AccountingGroup='"Physics.ada"')


@pytest.mark.parametrize("text", ['"a,b"', '"a b"', r'"a\n"', "Owner", "7", f'"{"a" * 256}"'])
def test_a_name_is_a_plain_word_even_for_an_admin(text):
    with pytest.raises(KunturError, match="not a plain name"):
        check(Role.ADMIN, AccountingGroup=text)


@pytest.mark.parametrize(
    ("group", "warning"),
    [
        ("Physics", None),
        ("nice-user", None),
        ("phisics", "count as in no group; the nearest in GROUP_NAMES: physics, art"),
        ("physics.hep", "no accounting group physics.hep, so its jobs count as in physics;"),
    ],
)
def test_a_group_that_the_negotiator_lacks_gets_a_warning(group, warning):
    texts = {"AcctGroup": f'"{group}"', "AccountingGroup": f'"{group}.ada"'}
    warnings = check(Role.ADMIN, ["physics", "art"], **texts)
    assert [warning in each for each in warnings] == [True] * bool(warning)


def test_the_dots_of_a_mail_address_name_no_group():
    assert check(Role.ADMIN, ["physics"], AccountingGroup='"ada@lab.org"') == []
