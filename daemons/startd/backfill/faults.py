"""What is wrong with backfill, in words that tell the admin what to do."""

import os
from pathlib import Path

from kuntur._boinc.gui_rpc import ABOUT_THE_KEY, Project, Refused
from kuntur._boinc.launch import Launch
from kuntur._boinc.markup import Malformed
from kuntur._boinc.tasks import Task, has_work_from
from kuntur._errors import KunturError
from kuntur._launcher.messages import Exited, Failed
from kuntur._processes import ending

_SETUP = "`kuntur backfill setup --project {}`"
_IS_IT_BOINC = "check that BOINC_Executable is the standard client"


class ProjectFaults:
    """Why a client that is in good health has nothing to do."""

    def __init__(self) -> None:
        self._alerts: dict[str, str] = {}

    def update(self, projects: list[Project], alerts: dict[str, str], tasks: list[Task]) -> str:
        """A project's alert, such as its refusing the key, stands until it gives work."""
        if not projects:
            return f"BOINC has no project; run {_SETUP.format('URL')}"
        faults = []
        for url, name, is_unreachable in projects:
            if alert := alerts.get(name) or alerts.get(url):
                self._alerts[url] = " ".join(alert.split())
            if has_work_from(url, tasks):
                self._alerts.pop(url, None)
            elif alert := self._alerts.get(url):
                remedy = (
                    f"; give another with {_SETUP.format(url)}" if ABOUT_THE_KEY in alert else ""
                )
                faults.append(f'{url} gives no work, and says "{alert}"{remedy}')
            elif is_unreachable:
                faults.append(f"{url} does not answer; check its address and the network")
        return "; ".join(faults)


def misbehaviour(trouble: BaseException, patience: float) -> BaseException:
    """Why a client that was alive had to be killed. A bug of our own is left as it is."""
    match trouble:
        case TimeoutError():
            cause = f"BOINC did not answer in {patience:g} s"
            return KunturError(cause, remedy="see its log, or raise BOINC_NOT_RESPONDING_TIMEOUT")
        case OSError():
            return KunturError("BOINC hung up on the startd", remedy=_IS_IT_BOINC)
        case Malformed():
            return KunturError(f"BOINC gave an answer that {trouble.cause}", remedy=_IS_IT_BOINC)
        case Refused():
            return KunturError(f"BOINC {trouble.cause}", remedy=_IS_IT_BOINC)
    return trouble


def death(end: Failed | Exited | None, folder: Path, launch: Launch, words: str) -> KunturError:
    if end is None:
        return KunturError("BOINC was killed, as the launcher died", remedy="see StartLog")
    if isinstance(end, Exited):
        if words.lstrip().startswith("--"):  # the end of its list of options
            remedy = f"correct it; {folder / launch.output} lists the options"
            return KunturError("BOINC does not understand BOINC_Arguments", remedy=remedy)
        said = f', saying "{words}"' if words else ""
        logs = " and ".join(str(folder / name) for name in (launch.error, launch.output))
        return KunturError(f"BOINC {ending(end.status)}{said}", remedy=f"see {logs}")
    its_user = "let its user get there, through every folder above"
    doing, remedy = {
        "folder": (f"enter {folder}", its_user),
        "stdout": (f"write {folder / launch.output}", its_user),
        "stderr": (f"write {folder / launch.error}", its_user),
        "ids": ("become its user", "check BOINC_Owner"),
        "executable": (f"be run from {launch.executable}", _IS_IT_BOINC),
    }.get(end.step, ("be given its cgroup", "see `kuntur doctor`"))
    reason = f" ({os.strerror(end.errno)})" if end.errno else ""
    return KunturError(f"BOINC cannot {doing}{reason}", remedy=remedy)
