"""What would keep a BOINC client from running, as far as can be told without starting one."""

import os
import pwd
import subprocess
from pathlib import Path

from kuntur._boinc.folder import ClientFolder
from kuntur._boinc.launch import Launch, plan_launch
from kuntur._config.config import Config
from kuntur._config.knobs import StartdSettings
from kuntur._errors import KunturError


def why_nothing_is_lent(settings: StartdSettings, config: Config) -> KunturError | None:
    for knob, value, bad in (
        ("ENABLE_BACKFILL", str(settings.enable_backfill), "false"),
        ("START_BACKFILL", settings.start_backfill, "false"),
        ("EVICT_BACKFILL", settings.evict_backfill, "true"),
    ):
        if value.lower() == bad:
            return KunturError(
                f"backfill stays off, as {knob} is {bad}",
                place=config.place(knob),
                remedy="change that setting, and run `kuntur reconfig` if the pool is running",
            )
    return None


def checked_launch(settings: StartdSettings) -> Launch:
    with ClientFolder(settings.boinc_initialdir) as folder:
        launch = plan_launch(settings, folder)
    if launch.ids:
        check_reach(pwd.getpwuid(launch.ids[0]), folder.path, launch.executable)
    return launch


def check_reach(user: pwd.struct_passwd | None, folder: Path, client: str) -> None:
    """Root's check that the user can get to the client, and to a folder that may not exist yet."""
    if user is None:
        return
    real = Path(os.path.realpath(folder))
    parents = [each for path in (folder, real) for each in path.parents[::-1] if each.exists()]
    if closed := _first_closed_to(user, [*map(str, parents)]):
        raise KunturError(
            f"BOINC's user {user.pw_name} cannot reach {folder}, as {closed} is closed to it",
            remedy="choose a folder elsewhere, such as a new one in /var/lib",
        )
    if _first_closed_to(user, [client]):
        raise KunturError(
            f"BOINC's user {user.pw_name} may not run {client}",
            remedy="check the permissions of that file and its folders",
        )


def _first_closed_to(user: pwd.struct_passwd, paths: list[str]) -> str:
    """Only a process of that user meets every rule: modes, ACLs and mount options."""
    script = 'for path; do test -x "$path" || { printf %s "$path"; break; }; done'
    done = subprocess.run(
        ["/bin/sh", "-c", script, "sh", *paths],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd="/",
        env={},
        user=user.pw_uid,
        group=user.pw_gid,
        extra_groups=os.getgrouplist(user.pw_name, user.pw_gid),
        check=False,
    )
    return os.fsdecode(done.stdout)
