"""With scripts in place of Slurm's commands."""

import subprocess
from math import inf

import pytest

from kuntur._errors import KunturError
from kuntur._glidein.folder import Folder
from kuntur._glidein.pilot import end_time
from kuntur._glidein.slurm import Allocation, Pilot, Slurm, Stage
from tests.glidein.test_need import ORDER
from tests.integration.pools import write_script

JOB = {"SLURM_JOB_ID": "7", "SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_NODE": "900"}


@pytest.fixture
def slurm(tmp_path):
    return Slurm("ours", {"PATH": f"{tmp_path}:/usr/bin:/bin", "SQUEUE_STATES": "R"})


def test_the_queue_is_read_whatever_the_users_filters(slurm, tmp_path):
    rows = "1|RUNNING|10|70|None", "2|PENDING|N/A|N/A|Nodes | down", "3|SUSPENDED|10|NONE|None"
    listing = "\n".join(rows)
    write_script(tmp_path / "squeue", f'test -z "$SQUEUE_STATES" && echo "{listing}"')
    assert slurm.pilots() == [
        Pilot(1, Stage.RUNNING, "None", 10, 70),
        Pilot(2, Stage.PENDING, "Nodes | down"),
        Pilot(3, Stage.ENDING, "None", 10, inf),
    ]


@pytest.mark.parametrize(
    ("script", "cause"),
    [("echo no controller >&2; exit 1", "no controller"), ("echo hello", "'hello', which is not")],
)
def test_a_failing_squeue_is_not_an_empty_queue(slurm, tmp_path, script, cause):
    write_script(tmp_path / "squeue", script)
    with pytest.raises(KunturError, match=cause):
        slurm.pilots()


def test_users_text_stays_text(slurm, tmp_path):
    saving = f'printf "%s\\n" "$@" > {tmp_path}/words; cat > {tmp_path}/script'
    write_script(tmp_path / "sbatch", f"{saving}; echo Welcome; echo '12;cluster'")
    text = "it's $(exit) `id` \"; \\ \u00e9"
    order = ORDER._replace(gpus=2, wall_time=61, sbatch_options=(f"--comment={text}",))
    assert slurm.submit(order, ["printf", "%s", f"{text}\n#SBATCH"], tmp_path) == 12
    words = (tmp_path / "words").read_text().splitlines()
    assert words[-4:] == ["--mem=4000M", "--time=2", "--gres=gpu:2", f"--comment={text}"]
    assert subprocess.check_output(["sh", tmp_path / "script"], text=True) == f"{text}\n#SBATCH"


def test_only_pending_pilots_of_ours_are_cancelled(slurm, tmp_path):
    write_script(tmp_path / "scancel", f'echo "$@" >> {tmp_path}/words')
    slurm.cancel_pending([])
    slurm.cancel_pending([4, 5])
    words = (tmp_path / "words").read_text().split()
    assert (words[:2], words[3:]) == (["--state=PENDING", "--name=ours"], ["4", "5"])


@pytest.mark.parametrize(
    ("variables", "memory", "gpus"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0"}, 900, ""),
        ({"SLURM_MEM_PER_NODE": "", "SLURM_MEM_PER_CPU": "100"}, 400, ""),
        ({"SLURM_JOB_GPUS": "2,3"}, 900, "2,3"),
        ({"SLURM_JOB_GPUS": "2,3", "CUDA_VISIBLE_DEVICES": "0,1"}, 900, "0,1"),
    ],
)
def test_a_pilot_has_what_slurm_gave_it(variables, memory, gpus):
    assert Allocation.of(JOB | variables) == Allocation(7, 4, memory, gpus)


def test_the_end_is_slurms_if_it_will_say(slurm, tmp_path):
    write_script(tmp_path / "squeue", "echo '7|RUNNING|10|70|None'")
    assert end_time(slurm, {"SLURM_JOB_END_TIME": "50"}, 7, 90) == 50
    assert end_time(slurm, {}, 7, 90) == 70
    write_script(tmp_path / "squeue", "exit 1")
    assert end_time(slurm, {}, 7, 90) == 90


def test_each_pool_user_and_name_has_its_own_pilots_and_one_controller(tmp_path):
    sets = [(b"ca", "ada", ""), (b"other", "ada", ""), (b"ca", "bo", ""), (b"ca", "ada", "gpu")]
    folders = [Folder.of(*each, {"XDG_STATE_HOME": str(tmp_path)}) for each in sets]
    assert len({folder.name for folder in folders}) == 4
    with folders[0].claimed(), folders[1].claimed():
        assert folders[0].path.stat().st_mode & 0o077 == 0
        with pytest.raises(KunturError, match="kept already, by process"), folders[0].claimed():
            pass
