from kuntur._doctor import containers
from kuntur._job.containers import UNTRIED
from kuntur.classad._ad import Ad


def findings(machine, **values):
    return [*containers.runtimes(machine.patient(slot=Ad.of(**values)))]


def test_nothing_is_said_of_a_runtime_that_is_absent_or_untried(machine):
    assert findings(machine, DockerOfflineReason=UNTRIED) == []


def test_each_runtime_has_the_outcome_of_its_trial(machine):
    works, fails = findings(machine, DockerVersion="Docker 27", SingularityOfflineReason="broken")
    assert works == ("ok", "a trial job ran with Docker 27", "")
    assert fails[:2] == ("advice", "Apptainer is not offered to jobs: broken")
    assert "SINGULARITY empty" in fails.fix
