"""Which controllers jobs get, and for each of the others, why not and how to get it."""

from collections.abc import Iterable, Iterator

from kuntur._cgroups.folders import BUILT_INTO_V2, Folder, Hierarchy, hierarchies
from kuntur._cgroups.survey import (
    ESSENTIAL_CONTROLLERS,
    NOT_HANDED_DOWN,
    READ_ONLY,
    STANDARD_CONTROLLERS,
    has_systemd,
    survey,
)
from kuntur._config.allowance import extra_controllers
from kuntur._config.knobs import MasterSettings, StartdSettings
from kuntur._doctor import boot
from kuntur._doctor.findings import Finding, advice, ok, problem
from kuntur._doctor.patient import Patient
from kuntur._pool import systemd
from kuntur._pool.enforcement import Enforcement, enforcement_of


def controllers(patient: Patient) -> Iterator[Finding]:
    if "STARTD" not in patient.configured(MasterSettings)[0].daemon_list:
        yield ok("none are needed, as DAEMON_LIST has no STARTD")
        return
    settings, config = patient.configured(StartdSettings)
    base, place = settings.base_cgroup, config.place("BASE_CGROUP")
    at = f"{place}: " if place else ""
    obstacle = None
    # A running pool may be in another cgroup than this command, as it is under a unit.
    if patient.slot:
        found, subject = enforcement_of(patient.slot), "the running startd holds"
    elif not base:
        found, subject = Enforcement({}, {}), "a pool would hold"
    elif base.startswith("/") or not _wants_scope(patient) or (obstacle := patient.scope_obstacle):
        found, subject = _here(patient, settings), "a pool started here would hold"
    else:
        found, subject = _in_scope(patient, settings), "in a delegated scope, a pool would hold"
    how = f"{subject} jobs by {found.kind.replace('-', ' ')}"
    in_use = ", ".join(f"{name} (v{version})" for name, version in sorted(found.versions.items()))
    yield ok(f"{how}, with {in_use}" if in_use else how)
    if not base:
        fix = "remove that line, to have limits that the kernel enforces"
        yield (problem if settings.require_cgroups else advice)(f"{at}BASE_CGROUP is empty", fix)
    by_fix: dict[str, dict[str, str]] = {}
    for name, reason in found.lacks.items():
        diagnosis = _of_kernel(patient, name)
        if not diagnosis and obstacle:
            diagnosis = f"{reason}, and {obstacle.cause}", obstacle.remedy
        reason, fix = diagnosis or (reason, _fix(patient, base, name, reason))
        by_fix.setdefault(fix, {})[name] = reason
    for fix, reasons in by_fix.items():
        first, *others = dict.fromkeys(reasons.values())
        text = f"no cgroup for {', '.join(reasons)}: {first}{', and so on' if others else ''}"
        if settings.require_cgroups and {*reasons} & {*ESSENTIAL_CONTROLLERS}:
            yield problem(f"{config.place('REQUIRE_CGROUPS')}: cgroups are required; {text}", fix)
        elif place:
            yield problem(f"{at}BASE_CGROUP = {base} gives {text}", fix)
        else:
            yield advice(text, fix)
    if found.unsorted:
        restart = patient.pool.command("restart -peaceful -startd")
        yield advice(found.unsorted, f"the startd is of an earlier release; run `{restart}`")
    if found.unenforced:
        yield problem(
            f"a limit is not in force: {'; '.join(found.unenforced)}",
            f"change the knob that sets it, and run `{patient.pool.command('reconfig')}`",
        )


def _wants_scope(patient: Patient) -> bool:
    return has_systemd(patient.root) and systemd.wants_scope(patient.uid, patient.root)


def _here(patient: Patient, settings: StartdSettings) -> Enforcement:
    sites, lacks = survey(settings.base_cgroup or ".", extra_controllers(settings), patient.root)
    return Enforcement({name: s.base.version for s in sites for name in s.controllers}, lacks)


def _in_scope(patient: Patient, settings: StartdSettings) -> Enforcement:
    """Root's scope gets every controller, and a user's those that their own manager has."""
    versions: dict[str, int] = {}
    manager = f"user.slice/user-{patient.uid}.slice/user@{patient.uid}.service"
    for hierarchy in sorted(hierarchies(patient.root), key=lambda each: each.own.version):
        if hierarchy.own.version == 2 or not patient.uid:
            offered = _offered(hierarchy, manager if patient.uid else ".")
            versions |= dict.fromkeys(offered, hierarchy.own.version)
    wanted = [*STANDARD_CONTROLLERS, *sorted(extra_controllers(settings))]
    reason = f"{NOT_HANDED_DOWN} {manager if patient.uid else 'a scope'}"
    return Enforcement(
        {name: versions[name] for name in wanted if name in versions},
        {name: reason for name in wanted if name not in versions},
    )


def _offered(hierarchy: Hierarchy, cgroup: str = ".") -> Iterable[str]:
    folder = Folder(hierarchy.mount_point, 2).below(cgroup)
    return hierarchy.controllers or (*folder.read("cgroup.controllers").split(), *BUILT_INTO_V2)


def _of_kernel(patient: Patient, name: str) -> tuple[str, str] | None:
    """The reason and the fix, if nobody on this machine can have the controller."""
    root, mounted = patient.root, hierarchies(patient.root)
    if any(name in _offered(each) for each in mounted):
        return None
    if boot.is_disabled(root, name):
        is_by_option = name in boot.options(root, "cgroup_disable")
        without = f"cgroup_disable={name}" if is_by_option else ""
        fix = boot.how_to_boot_with(root, f"cgroup_enable={name}", without)
        return "the kernel has it disabled", fix
    if not any(each.own.version == 2 for each in mounted):
        fix = "run `sudo mount -t cgroup2 none /sys/fs/cgroup`"
        if mounted:
            fix = f"mount it with `sudo mount -t cgroup -o {name} none FOLDER`"
        return "it is not mounted here", f"{fix}, or have the container given a writable one"
    return (
        "neither v1 nor v2 has it here",
        "have a container's host delegate it; or check its name, and that the kernel has it",
    )


def _fix(patient: Patient, base: str | None, name: str, reason: str) -> str:
    root = patient.root
    if reason.endswith(READ_ONLY):
        return "give the container a cgroup namespace of its own, with /sys/fs/cgroup writable"
    if base and base.startswith("/"):
        return "name a cgroup that is delegated to this user, or remove BASE_CGROUP"
    if reason.startswith(NOT_HANDED_DOWN):
        if "/user@" in reason:
            return "install user@.service.d/20-kuntur.conf (docs/systemd.md), and log in afresh"
        if has_systemd(root):
            return "give the unit Delegate=yes, and its slices no DisableControllers="
        return "add each to cgroup.subtree_control in the cgroups above that one"
    is_v1 = any(name in each.controllers for each in hierarchies(root))
    if not has_systemd(root):
        each = "in each hierarchy, " if is_v1 else ""
        return f"{each}have root make a cgroup, `chown -R` it to you, and move your shell into it"
    if is_v1 and patient.uid:
        option = "systemd.unified_cgroup_hierarchy=1"
        return f"systemd delegates only v2 to users, so {boot.how_to_boot_with(root, option)}"
    if patient.slot and _wants_scope(patient) and (obstacle := patient.scope_obstacle):
        return f"{obstacle.remedy}, and start the pool again"
    return "start the pool again, from a login shell or a unit with Delegate=yes (docs/systemd.md)"
