import pytest

from kuntur import HTCondorException, Schedd, Submit
from tests.integration.pools import running_pool

CONFIG = """
    SUBMIT_REQUIREMENT_NAMES = Narrow Small
    SUBMIT_REQUIREMENT_Narrow = RequestCpus <= 2
    SUBMIT_REQUIREMENT_Narrow_REASON = "too many cores"
    SUBMIT_REQUIREMENT_Small = RequestMemory < 1000
    SUBMIT_REQUIREMENT_Small_REASON = strcat(RequestMemory, " MB may wait")
    SUBMIT_REQUIREMENT_Small_IS_WARNING = true
"""
LARGE = "executable = /bin/true\nrequest_memory = 1GB\nqueue 2"
WIDE = "executable = /bin/true\nrequest_cpus = 3\nqueue"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with running_pool(tmp_path_factory.mktemp("strict"), CONFIG) as pool:
        yield pool


@pytest.mark.parametrize("command", [("submit", "-terse"), ("run",)])
def test_commands(pool, tmp_path, command):
    refused = pool.run(*command, "-", input=WIDE, cwd=tmp_path, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "too many cores" in refused.stderr
    warned = pool.run(*command, "-", input=LARGE, cwd=tmp_path)
    assert warned.stderr.count("WARNING: 1024 MB may wait\n") == 1


def test_api(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", str(pool.directory.config_file))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(HTCondorException, match="too many cores"):
        Schedd().submit(Submit(WIDE))
    with pytest.warns(UserWarning, match="1024 MB may wait") as caught:
        jobs = Schedd().submit(Submit(LARGE))
    [warning] = caught
    assert f"cluster {jobs.cluster()} is queued" in str(warning.message)
    assert warning.filename == __file__
