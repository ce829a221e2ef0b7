import pytest

from kuntur._config.knobs import ScheddSettings
from kuntur._config.reader import read_config
from kuntur._config.settings import load_settings
from kuntur._errors import KunturError
from kuntur._job.states import JobStatus
from kuntur.classad._ad import Ad
from kuntur.classad._expr import expression


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "pool.conf").write_text(text)
        return read_config(tmp_path / "pool.conf", {}, subsystem="SCHEDD", local_dir=tmp_path)

    return read


def policy(config, knob, seconds=0, status=JobStatus.RUNNING, **attributes):
    job = Ad.of(JobStatus=int(status), JobUniverse=5, MemoryProvisioned=100)
    job.set_text("JobCurrentStartDate", f"time() - {seconds}")
    job.update(**attributes)
    assert config.unknown_knobs() == config.warnings == []
    return expression(
        getattr(load_settings(ScheddSettings, config), f"system_periodic_{knob}")
    ).evaluate(job)


@pytest.mark.parametrize("name", ["Limit_Job_Runtimes", "Preempt_If_Runtime_Exceeds"])
def test_a_runtime_limit_evicts(read, name):
    config = read(f"use POLICY : {name}(2 * $(HOUR))")
    assert policy(config, "vacate", 7000) is False
    assert policy(config, "vacate", 7400) is True
    assert policy(config, "vacate", 7400, JobUniverse=12) is False


def test_limits_add_to_the_sites_policy_wherever_it_is_set(read):
    config = read(
        "use POLICY : Hold_If_Memory_Exceeded, Hold_If_Runtime_Exceeds\nMAX_JOB_RUNTIME = 600\n"
        'SCHEDD.SYSTEM_PERIODIC_HOLD = Bad\nSYSTEM_PERIODIC_HOLD_REASON = "bad"'
    )
    assert not policy(config, "hold", 60, MemoryUsage=100)
    assert not policy(config, "hold", 900, JobStatus.IDLE, MemoryUsage=101)
    assert policy(config, "hold", MemoryUsage=101) is policy(config, "hold", Bad=True) is True
    assert policy(config, "hold_subcode", MemoryUsage=101) == 102
    assert policy(config, "hold_reason", 900) == "the job ran for over 600 seconds"
    assert policy(config, "hold_reason", Bad=True) == "bad"


def test_the_installers_roles(read):
    config = read("use ROLE : get_htcondor_submit\nuse role:get_htcondor_execute")
    assert config.value("DAEMON_LIST") == "MASTER SCHEDD STARTD"


@pytest.mark.parametrize("name", ["recommended(ada)", "HOST_BASED", "strong"])
def test_a_harmless_template_gets_a_warning(read, name):
    (warning,) = read(f"\nuse security : {name}").warnings
    assert "pool.conf:2: the template SECURITY:" in str(warning)


@pytest.mark.parametrize("name", ["SECURITY:FIPS", "POLICY:UWCS_Desktop", "FEATURE:VMware"])
def test_one_that_would_change_results_is_refused(read, name):
    with pytest.raises(KunturError, match=f"no template '{name}'"):
        read(f"use {name}")
