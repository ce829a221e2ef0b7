import pytest

from kuntur.daemons.startd.machine import Refusal
from kuntur.daemons.startd.states import State
from tests.daemons.startd.bench import Node


def rest(node):
    node.machine.rest("it fails jobs", "ada@here", node.now)


@pytest.mark.parametrize("layout", [{}, {"NUM_SLOTS": 2}])
def test_a_resting_machine_finishes_its_jobs_and_starts_none_until_the_rest_is_over(layout):
    node = Node(RANK="TARGET.Tier ?: 0", **layout).at(0)
    slot, spare = node.run(), node.machine.roots[-1]
    rest(node)
    ad = node.machine.ad(spare)
    shown = [ad.evaluate(name) for name in ("State", "Resting", "RestReason", "RestUntil")]
    assert shown == ["Drained", True, "it fails jobs", 600]
    for refused in (
        lambda: node.match(spare),
        lambda: node.preempt(slot, Tier=1),
        lambda: rest(node),
    ):
        with pytest.raises(Refusal):
            refused()
    assert node.at(599) and slot.state is State.RETIRING
    node.end_job(slot)
    assert (node.machine.claimed, node.machine.next_deadline(599)) == ({}, 600)
    assert "Resting" not in node.at(600).machine.ad(spare)
    assert node.run(spare).state is State.BUSY


def test_a_relapse_doubles_the_rest_up_to_a_ceiling():
    node, lengths = Node(BLACK_HOLE_REST=10).at(0), []
    for healthy_for in (0, 1, 1, 3600, 1, 1, 6 * 3600):
        rest(node.at(node.now + healthy_for))
        lengths.append(node.machine.next_deadline(node.now) - node.now)
        node.at(node.now + lengths[-1])
    assert lengths == [10, 20, 40, 80, 160, 160, 10]


def test_another_users_running_job_or_recent_success_keeps_the_machine_at_work():
    node = Node().at(0)
    slot = node.run(User='"bob@here"')
    with pytest.raises(Refusal, match="bob@here"):
        rest(node)
    node.end_job(slot)
    for user in ("eve@here", "bob@here", "ada@here", "ada@here"):
        node.machine.rests.note_success(user, 0)
    with pytest.raises(Refusal, match="bob@here"):
        rest(node.at(299))
    rest(node.at(300))
    assert node.root.state is State.DRAINED
