"""The schemes that a machine serves: its own, and those that its plugins say they do."""

import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog

from kuntur._config.kinds import split_list
from kuntur._config.knobs import StartdSettings
from kuntur._errors import KunturError
from kuntur._job import urls
from kuntur._processes import ending
from kuntur.classad._ad import Ad
from kuntur.classad._errors import ClassAdException
from kuntur.classad._formats import read_ads

log = structlog.get_logger()

_QUERY_SECONDS = 20


class Schemes:
    """Making one blocks, as it runs each plugin."""

    def __init__(self, settings: Callable[[], StartdSettings]) -> None:
        self.settings = settings
        self.are_enabled = settings().enable_url_transfers
        # By scheme. The last one listed wins, even over what is built in.
        self.plugins: dict[str, str] = {}
        self._faults: list[str] = []
        for plugin in settings().filetransfer_plugins if self.are_enabled else ():
            try:
                self.plugins |= dict.fromkeys(_served_by(plugin), str(plugin))
            except KunturError as error:
                log.error("a transfer plugin is not used", plugin=str(plugin), reason=str(error))
                self._faults.append(f"{plugin}: {error}")

    @property
    def served(self) -> list[str]:
        return sorted({*urls.BUILT_IN, *self.plugins}) if self.are_enabled else []

    def attributes(self) -> dict[str, object]:
        found: dict[str, object] = {urls.SERVED: ",".join(self.served)}
        found["HasJobTransferPlugins"] = self.are_enabled
        if self._faults:
            found["FileTransferPluginsError"] = "; ".join(self._faults)
        return found


def _served_by(plugin: Path) -> list[str]:
    about = _query(plugin)
    if not about.boolean("MultipleFileSupport"):
        raise KunturError(
            "it does not say MultipleFileSupport = true",
            remedy="use one that takes -infile and -outfile",
        )
    schemes = split_list(about.string("SupportedMethods").lower())
    if not schemes or not all(urls.is_url(f"{scheme}://") for scheme in schemes):
        raise KunturError("its SupportedMethods is not a list of schemes")
    return schemes


def _query(plugin: Path) -> Ad:
    if not plugin.is_absolute():
        raise KunturError("its path does not start with /")
    try:
        done = subprocess.run(
            [plugin, "-classad"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=_QUERY_SECONDS,
        )
    except OSError as error:
        raise KunturError(f"it cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise KunturError(f"it did not answer -classad in {_QUERY_SECONDS} s") from None
    if done.returncode:
        raise KunturError(f"with -classad, it {ending(done.returncode)}")
    answer, texts = done.stdout.decode(errors="replace"), {}
    # As in HTCondor, a stray line does no harm.
    for part in (*answer.splitlines(), answer):
        with suppress(ClassAdException):
            for _, ad in read_ads(part):
                texts.update(ad.texts())
    return Ad(texts)
