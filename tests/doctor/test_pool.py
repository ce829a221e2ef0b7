"""What the doctor makes of a pool's folder: its config, keys, dates and disks."""

import os
import shutil
import time

import pytest

from kuntur._doctor import clocks, disk, keys
from kuntur._doctor.checks import examine
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory
from kuntur._pool.keys import create_keys
from kuntur._pool.membership import Kind, Membership
from kuntur._pool.setup import prepare_pool
from kuntur.classad._ad import Ad
from tests.cli.running import kuntur

DAY = 86400


@pytest.fixture
def pool(machine):
    prepare_pool(machine.pool, None, {})
    return machine.pool


def found(patient, topic):
    return [finding for each, finding in examine(patient) if each == topic]


def test_without_a_pool_the_machine_is_checked_and_no_folder_is_made(tmp_path):
    status, out, err = kuntur(f"doctor --dir {tmp_path}/pool")
    assert (status, err, out.splitlines()[-1][:11]) == (0, "", "No problems")
    assert f"no pool is running in {tmp_path}/pool" in out
    assert list(tmp_path.iterdir()) == []


def test_a_warning_is_advice_and_an_error_a_problem_that_stops_no_other_check(pool):
    file = pool.path / "config.d/a\x1b.conf"
    file.write_text("\nMEMROY = 1\n")
    status, out, _ = kuntur(f"doctor --dir {pool.path}")
    assert (status, "a\\x1b.conf:2: MEMROY is not a knob" in out) == (0, True)
    file.write_text("MEMORY = lots\n")
    status, out, _ = kuntur(f"doctor --dir {pool.path}")
    first, fix, *_ = out.splitlines()
    assert (status, first.split()[:2], fix.split()[0]) == (1, ["config", "PROBLEM"], "Fix:")
    assert ".conf:1: MEMORY" in first
    assert (out.count("PROBLEM"), "they match" in out, "EXECUTE" in out) == (1, True, True)


def test_the_config_of_another_users_pool_is_not_run(machine, pool):
    (pool.path / "config.d/a.conf").write_text(f"include command : touch {machine.root}/ran\n")
    findings = [each for _, each in examine(machine.patient(uid=os.geteuid() + 1))]
    [problem] = [each for each in findings if each.level == "problem"]
    assert problem.fix.startswith("run `sudo -u ")
    assert not (machine.root / "ran").exists()


def test_each_key_is_missed_and_is_known_from_junk_and_from_another_pools(machine, pool):
    other = PoolDirectory(machine.root)
    create_keys(other)
    for path in sorted({*pool.keys.iterdir()} - {pool.keys / "local.key"}):
        good = path.read_bytes()
        for bad, complaint in (
            (None, f"{path.name} is missing"),
            (b"\xff junk", f"{path.name} is damaged"),
            ((other.keys / path.name).read_bytes(), path.name),
        ):
            path.unlink(missing_ok=True)
            if bad:
                path.touch(0o600)
                path.write_bytes(bad)
            with pytest.raises(KunturError, match=complaint):
                [*keys.files(machine.patient())]
        path.write_bytes(good)
    assert [each.level for each in keys.files(machine.patient())] == ["ok"]
    for name in ("schedd.key", "schedd.pem"):
        shutil.copy(other.keys / name, pool.keys)
    assert "schedd.pem was not issued by ca.pem" in found(machine.patient(), "keys")[0].text


def test_a_key_that_others_can_read(machine, pool):
    (pool.keys / "ca.pem").chmod(0o644)
    (pool.keys / "signing.key").chmod(0o640)
    [finding] = keys.files(machine.patient())
    assert finding[:2] == ("problem", f"{pool.keys}/signing.key is open to other users")


@pytest.mark.parametrize(
    ("days", "level", "text"),
    [
        (-3, "problem", "not valid until"),
        (3600, "ok", "they last until"),
        (3640, "advice", "expire on"),
        (3651, "problem", "expired on"),
    ],
)
def test_the_dates_of_the_keys(machine, pool, days, level, text):
    [finding] = keys.files(machine.patient(clock=lambda: time.time() + days * DAY))
    assert (finding.level, text in finding.text) == (level, True)


@pytest.mark.parametrize("kind", [Kind.MANAGER, Kind.EXECUTE])
@pytest.mark.parametrize(("days", "level"), [(3640, "advice"), (3651, "problem")])
def test_no_member_is_told_that_joining_again_renews_the_ca(machine, kind, days, level):
    prepare_pool(machine.pool, None, {}, shared=True)
    patient = machine.patient(clock=lambda: time.time() + days * DAY, membership=Membership(kind))
    [finding] = keys.files(patient)
    assert (finding.level, "the pool's CA expire" in finding.text) == (level, True)
    assert "start a pool in a new folder" in finding.fix


def test_a_shared_pool_has_a_years_notice_of_the_end_of_its_ca(machine):
    def levels(days):
        patient = machine.patient(clock=lambda: time.time() + days * DAY)
        return [finding.level for finding in keys.files(patient)]

    prepare_pool(machine.pool, None, {}, shared=True)
    assert (levels(3280), levels(3290)) == (["ok"], ["advice", "ok"])


def test_a_clock_that_is_behind_the_queue(machine, pool):
    now = time.time()
    machine.write({"pool/spool/queue.sqlite-wal": ""})
    os.utime(pool.path / "spool/queue.sqlite-wal", (now + 600, now + 600))
    [behind] = clocks.set_back(machine.patient(clock=lambda: now))
    assert (behind.level, "-wal is dated 600 s from now" in behind.text) == ("problem", True)
    [caught_up] = clocks.set_back(machine.patient(clock=lambda: now + 590))
    assert caught_up.level == "ok"


@pytest.mark.parametrize(("state", "levels"), [(True, ["ok"]), (False, ["advice"]), (None, [])])
def test_a_clock_that_is_not_synchronised(machine, state, levels):
    findings = clocks.synchronised(machine.patient(is_synchronised=state))
    assert [each.level for each in findings] == levels


def test_a_machine_whose_ads_come_from_the_future(machine):
    ads = [
        Ad.of(Machine=name, LastHeardFrom=1000, DaemonStartTime=10, EnteredCurrentState=time)
        for name, time in (("a", 1030), ("b", 1100), ("c", 1300), ("c", 20))
    ]
    assert [each.level for each in clocks.skew(machine.patient(dated_ads=ads[:1]))] == ["ok"]
    [finding] = clocks.skew(machine.patient(dated_ads=ads))
    assert finding.text.startswith(
        "the clock of c is, or was, 300 s ahead of the collector's, and 1"
    )


@pytest.mark.parametrize(
    ("free_mb", "levels"),
    [(2024, ["ok", "ok"]), (1050, ["ok", "advice"]), (1000, ["advice", "problem"])],
)
def test_free_space_leaves_out_what_is_reserved(machine, monkeypatch, free_mb, levels):
    monkeypatch.setattr(disk, "free_disk_kb", lambda _path: free_mb << 10)
    assert [each.level for each in disk.folders(machine.patient("RESERVED_DISK = 1000"))] == levels


def test_a_folder_that_cannot_be_made(machine):
    _, finding = disk.folders(machine.patient(f"EXECUTE = {machine.root}/site.conf/x"))
    assert (finding.level, "site.conf is not a folder" in finding.text) == ("problem", True)


def test_the_local_key_may_be_missing_from_an_old_pool_but_not_damaged(machine, pool):
    (pool.keys / "local.key").write_text("junk")
    [finding] = keys.local_key(machine.patient())
    assert (finding.level, finding.fix[:9]) == ("problem", "remove it")
    (pool.keys / "local.key").unlink()
    assert [each.level for each in found(machine.patient(), "keys")] == ["ok"]


@pytest.mark.parametrize(
    ("name", "fix"), [("ca.key", "every member must join"), ("schedd.pem", "kuntur token renew")]
)
def test_a_manager_is_never_told_to_move_its_keys_aside(machine, name, fix):
    prepare_pool(machine.pool, None, {}, shared=True)
    (machine.pool.keys / name).unlink()
    [finding] = found(machine.patient(), "keys")
    assert (fix in finding.fix, "aside" in finding.fix) == (True, False)


@pytest.mark.parametrize(
    ("lead", "text"), [(20.0, "agrees"), (90.0, "90 s ahead of"), (-90.0, "90 s behind")]
)
def test_a_members_clock_is_compared_with_the_managers(machine, lead, text):
    [finding] = clocks.against_manager(machine.patient(lead_on_manager=lead))
    assert text in finding.text
