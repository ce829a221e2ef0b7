"""What `kuntur up` and `kuntur doctor` say of a real pool."""

import os
import signal

from kuntur._cli.pool.up import _unenforced
from kuntur._doctor import patient
from kuntur._pool.stop import stop_pool
from kuntur.classad._ad import Ad
from tests.cli.running import kuntur
from tests.integration.pools import Pool


def test_a_pool_that_polls_and_whose_daemons_then_fail(tmp_path, monkeypatch):
    pool = Pool(tmp_path, "BASE_CGROUP =\nSTARTD_NAME = odd.one")
    doctor = f"doctor --dir {pool.path}"
    try:
        up = pool.run("up", "--dir", pool.path, "--config", pool.config, "--detach")
        assert up.stdout.endswith(f"by polling, without cgroups; `kuntur {doctor}` says why.\n")
        assert up.stderr == ""

        status, out, _ = kuntur(doctor)
        assert status == 0, out
        for expected in (
            "the running startd holds jobs by polling",
            "pool.conf:5: BASE_CGROUP is empty",
            "these answer: master, collector, negotiator, schedd, startd",
            "the collector takes an authenticated call",
            "the schedd takes an authenticated call",
            "no daemon's ad is dated ahead",
        ):
            assert expected in out

        def with_a_bad_token(*arguments, knock=patient.knock):
            return knock(*arguments) | {"token": "stale"}

        with monkeypatch.context() as patch:
            patch.setattr(patient, "knock", with_a_bad_token)
            status, out, _ = kuntur(doctor)
        assert (status, out.count("PROBLEM  the token is damaged")) == (1, 2), out

        pool.run("off", "-negotiator")
        monkeypatch.setattr(patient, "_ANSWER_SECONDS", 1)
        os.kill(pool.pid("schedd"), signal.SIGSTOP)
        status, out, _ = kuntur(doctor)
        os.kill(pool.pid("schedd"), signal.SIGCONT)
        assert status == 1
        assert "PROBLEM  the schedd has not answered in 1 s" in out
        assert "advice   the negotiator is off" in out
    finally:
        stop_pool(pool.directory)


def test_up_warns_of_a_lack_of_cgroups_only_if_they_were_asked_for(tmp_path):
    pool, lack, fault = Pool(tmp_path), {"cpu": "it is gone"}, "the kernel refuses a = 1"

    def warnings(lacks, *faults, **environ):
        slot = Ad.of(CgroupLacks=lacks, UnenforcedLimits=[*faults], EnforcementFaults="no cpu")
        config = pool.directory.read_config(environ)
        return [
            str(each).partition("; see")[0] for each in _unenforced(pool.directory, slot, config)
        ]

    assert warnings(lack) == warnings({}, _CONDOR_BASE_CGROUP="a") == []
    assert warnings(lack, fault) == [f"a limit is not in force: {fault}"]
    assert warnings(lack, _CONDOR_BASE_CGROUP="a") == [
        "_CONDOR_BASE_CGROUP: BASE_CGROUP gives no cpu"
    ]
