import random

import pytest

from kuntur._analysis.analysis import Analysis
from kuntur._analysis.machines import Machines, TooCostly
from kuntur._job.containers import UNTRIED
from kuntur.classad._ad import Ad
from kuntur.classad._limits import Meter
from kuntur.classad._matching import symmetric_match
from tests.analysis.ads import job, slot


def obstacle(slots, waiting):
    return Analysis(Machines(slots), waiting).obstacle


def test_a_runtime_that_is_being_tried_is_waited_for():
    assert obstacle([slot(DockerOfflineReason=UNTRIED)], job("TARGET.HasDocker")).may_pass
    assert not obstacle([slot(DockerOfflineReason=UNTRIED)], job("TARGET.HasSIF")).may_pass


def test_a_machine_that_is_only_busy_is_no_obstacle():
    assert obstacle([slot(memory=1), slot()], job(RequestMemory=2000)) is None


@pytest.mark.parametrize(
    ("slots", "waiting", "why", "remedy"),
    [
        (
            [slot(memory=500), slot()],
            job(RequestMemory=9000),
            "it asks for 9000 MB of Memory; the largest machine has 2000",
            "`kuntur qedit 7.0 request_memory 2000`",
        ),
        (
            [slot(cpus=2), slot()],
            job(RequestCpus=5),
            "it asks for 5 Cpus; the largest machine has 4",
            "request_cpus 4",
        ),
        (
            [slot(MachineResources="Cpus Tokens", Tokens=2)],
            job("TARGET.Tokns >= RequestTokns", RequestTokns=2),
            "it asks for 2 Tokns; no machine has any",
            "did you mean request_tokens?",
        ),
        (
            [slot(MachineResources="Cpus Memory Disk")],
            job("TARGET.GPUs >= RequestGPUs", RequestGPUs=1),
            "it asks for 1 GPU; no machine has any",
            "leave the request out",
        ),
        (
            [slot()],
            job("TARGET.HasDockerURL"),
            "it needs Docker or Apptainer (HasDockerURL); no machine has it",
            "install it",
        ),
        (
            [slot(), slot(Name="slot1@a", SingularityOfflineReason="no namespaces")],
            job("TARGET.HasSIF"),
            "it needs Apptainer (HasSIF); Apptainer on slot1@a does not work: no namespaces",
            "mend that",
        ),
        (
            [slot(HasMatlab=True)],
            job("HasMatlb"),
            "it needs HasMatlb; no machine has an attribute named HasMatlb",
            "did you mean HasMatlab?",
        ),
        (
            [slot()],
            job("MY.Projct == 1", Project=1),
            "it needs MY.Projct == 1; the job has no Projct",
            "did you mean Project?",
        ),
        (
            [slot(), slot(OpSys="OSX"), slot()],
            job('OpSys == "LINUS"'),
            'it needs OpSys == "LINUS"; the machines have only "LINUX" and "OSX"',
            'did you mean "LINUX"?',
        ),
        (
            [slot()],
            job("OpSys == LINUX"),
            "it needs OpSys == LINUX; no machine has an attribute named LINUX",
            'write "LINUX"',
        ),
        (
            [slot(Age=9), slot(Age=5), slot()],
            job("Most >= Age", Most=3),
            "it needs Age <= 3; the lowest Age is 5",
            "change that clause",
        ),
        ([slot()], job("LoadAvg < 0.5 && false"), "it needs false; that is always false", ""),
        (
            [slot(Fast=True), slot(memory=64000), slot(memory=1000, Fast=True)],
            job('OpSys == "LINUX" && Fast', RequestMemory=9000),
            "it needs Fast and asks for 9000 MB of Memory, but no machine has both; "
            "of the 2 with the first, the largest machine has 2000",
            "do without one",
        ),
        (
            [slot('Owner == "bo"'), slot('true && Owner == "bo"'), slot("false"), slot(memory=1)],
            job(Owner="al"),
            "all 3 machines that suit it refuse it: on 2 of them, "
            """START needs Owner == "bo", but the job's Owner is "al\"""",
            "ask the admin about START",
        ),
        ([slot("false")], job(), "the one machine that suits it refuses it: START is false", ""),
    ],
)
def test_a_lasting_obstacle(slots, waiting, why, remedy):
    found = obstacle(slots, waiting)
    assert (found.why, found.may_pass) == (why, False)
    assert remedy in found.remedy


@pytest.mark.parametrize(
    ("slots", "waiting", "why"),
    [
        ([slot()], job("time() > 99999999999"), "it needs time() > 99999999999; that is false now"),
        ([slot(cpus=0), slot("LoadAvg < 0.3")], job(), "the machine's LoadAvg is 1.0"),
        ([slot('Mood == "away"', CronAttributes="")], job(), "Mood"),
        ([slot('Mood == "away"', CronAttributes="Mood", Mood="here")], job(), 'Mood is "here"'),
        ([], job(), "the pool has no machines"),
    ],
)
def test_an_obstacle_that_may_pass(slots, waiting, why):
    found = obstacle(slots, waiting)
    assert found.may_pass
    assert why in found.why


def test_a_cron_script_is_not_expected_to_mend_a_request():
    waiting = job()
    waiting.set_text("RequestMemory", "MemoryUsage ?: 9000")
    assert not obstacle([slot(CronAttributes="")], waiting).may_pass


def test_a_gpu_that_is_in_use_is_no_obstacle_and_one_of_the_wrong_kind_is_named():
    machine = slot(MachineResources="Cpus GPUs", AssignedGPUs="a,b", GPUs=0, TotalSlotGPUs=2)
    machine.update(GPUs_a={"Mb": 16}, GPUs_b={"Mb": 8}, AvailableGPUs=[])

    def why(gpus, least):
        test = "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs"
        waiting = job(test, Least=least, RequestGPUs=gpus)
        waiting.set_text("RequireGPUs", "Mb >= Least")
        found = obstacle([machine], waiting)
        return found and found.why

    assert why(1, 16) is None
    assert why(1, 17) == "it asks for 1 GPU with Mb >= 17; the GPUs in the pool have Mb 16 and 8"
    assert why(2, 16) == "it asks for 2 GPUs with Mb >= 16; no machine has enough of that kind"
    assert why(3, 1) == "it asks for 3 GPUs; the largest machine has 2"


def test_it_agrees_with_matching_and_a_conflict_has_nothing_to_spare():
    chance = random.Random(5)
    tests = ["A", "B", "!C", "A || C", "TARGET.D > Size", "D <= 2", "Odd", "Via", "MY.Size != 2"]
    tests += ['W == "a"', 'TARGET.W =!= "a"', 'W != "b"', 'Twice == "bb"']
    starts = ["true", "true", "A", "TARGET.Size < MY.D", "Size != 1 && Odd", "TARGET.Via || B"]
    for _ in range(40):
        slots = []
        for _ in range(chance.randint(1, 6)):
            values = {name: chance.random() < 0.6 for name in "ABC" if chance.random() < 0.9}
            slots.append(slot(chance.choice(starts), D=chance.randint(0, 4), **values))
            slots[-1].set("W", chance.choice([*"aAbcd", 1, None]))
            slots[-1].set_text("Odd", chance.choice(["(D + TARGET.Size) % 2", "true"]))
        machines = Machines(slots)
        for _ in range(8):
            waiting = job(" && ".join(f"({each})" for each in chance.sample(tests, 4)))
            waiting.update_texts({"Size": str(chance.randint(0, 3)), "Via": chance.choice("AB")})
            waiting.set_text("Twice", "strcat(W, W)")
            analysis = Analysis(machines, waiting)
            whole = enumerate(machines.slots)
            assert analysis.willing == {at for at, each in whole if symmetric_match(waiting, each)}
            if not analysis.suited:
                culprits = analysis.obstacle.topic.split(" && ")
                assert not passes_somewhere(culprits, waiting, machines)
                for spare in culprits:
                    assert passes_somewhere(set(culprits) - {spare}, waiting, machines)


def passes_somewhere(clauses, waiting, machines):
    trial = Ad({"Trial": " && ".join(f"({each})" for each in [*clauses, "true"])}, waiting)
    return any(trial.is_true("Trial", each) for each in machines.slots)


def test_slots_that_are_alike_cost_no_more_evaluation_than_one():
    def steps(count):
        meter = Meter()
        waiting = job('Name != "slot1@bad"', RequestMemory=9000)
        Machines([slot() for _ in range(count)]).clauses(waiting)
        return meter.steps

    assert steps(500) == steps(1)


def test_a_costly_expression_is_given_up_on():
    waiting = job("E20 > 0", E0=1)
    waiting.set_text("E0", "TARGET.Serial")
    waiting.update_texts({f"E{n + 1}": f"E{n} + E{n}" for n in range(20)})
    with pytest.raises(TooCostly):
        obstacle([slot(Serial=n) for n in range(50)], waiting)


def test_a_slot_for_one_user_says_so_once():
    def only_for(user):
        ad = slot(OnlyUser=user)
        ad.set_text("NodeRequirements", "TARGET.Owner =?= MY.OnlyUser && START")
        ad.set_text("Requirements", f'TARGET.Owner =?= "{user}" && NodeRequirements')
        return ad

    machines = Machines([only_for("ada"), only_for("eve")])
    analysis = Analysis(machines, job(Owner="bob"))
    assert [clause.written_in for clause in analysis.refusals] == ["OnlyUser"]
    assert analysis.obstacle.why == (
        'both machines that suit it refuse it: OnlyUser admits only the jobs of "ada" and "eve", '
        'but the job\'s Owner is "bob"'
    )
    assert Analysis(machines, job(Owner="eve")).willing == {1}
