from types import SimpleNamespace

import pytest

from kuntur._config.knobs import StartdSettings
from kuntur._config.reader import read_config
from kuntur._config.values import fill
from kuntur._execute.containers.runtimes import Runtimes
from kuntur._execute.schemes import Schemes
from tests.integration.pools import write_script


def startd_with(**knobs):
    knobs["LOCAL_DIR"] = "/pool"
    config = read_config(None, {f"_CONDOR_{name}": str(text) for name, text in knobs.items()})
    return SimpleNamespace(config=config, settings=fill(StartdSettings, config), on_reconfig=[])


@pytest.mark.parametrize(
    "answer",
    [
        'MultipleFileSupport = true\nA warning\nSupportedMethods = "box"',
        '[\n  MultipleFileSupport = true;\n  SupportedMethods = "box";\n]',
    ],
)
def test_a_plugin_may_answer_in_either_syntax(tmp_path, answer):
    write_script(tmp_path / "plugin", f"echo '{answer}'")
    settings = startd_with(FILETRANSFER_PLUGINS=tmp_path / "plugin").settings
    assert "box" in Schemes(lambda: settings).served


def test_settings_that_only_htcondor_can_use_are_faults_and_stop_no_startd():
    startd = startd_with(
        FILETRANSFER_PLUGINS="curl_plugin",
        MAX_FILE_TRANSFER_PLUGIN_LIFETIME=0,
        DOCKER="sudo docker",
        SINGULARITY="",
    )
    fault = Schemes(lambda: startd.settings).attributes()["FileTransferPluginsError"]
    assert fault == "curl_plugin: its path does not start with /"
    assert Runtimes(None, startd).attributes() == {
        "DockerOfflineReason": "DOCKER is 'sudo docker', which is not the name or path of a program"
    }
