from kuntur._config.knobs import StartdSettings
from kuntur._daemon.life import FOR_GOOD, Daemon, run_daemon
from kuntur._daemon.waiting import off_loop
from kuntur._execute.cache import InputCache
from kuntur._execute.gpu_load import GpuLoad
from kuntur._execute.schemes import Schemes
from kuntur._execute.site import Site
from kuntur._execute.users import JobUsers, SlotUsers
from kuntur._processes import tag_for
from kuntur._users import user_name
from kuntur.daemons.startd.departure import Sequel
from kuntur.daemons.startd.enforcement import Enforcement
from kuntur.daemons.startd.inventory import Inventory
from kuntur.daemons.startd.probe import Probe
from kuntur.daemons.startd.startd import Startd


async def serve(daemon: Daemon[StartdSettings]) -> None:
    tag = tag_for(daemon.pool.path, daemon.instance)
    # First, since a job that was left frozen cannot be killed until it is thawed.
    enforcement = await off_loop(Enforcement, daemon, tag)
    site = await Site.take_over(tag, daemon.settings.execute, _job_users(daemon))
    schemes = await off_loop(Schemes, lambda: daemon.settings)
    cache = InputCache(f"{site.scratch_prefix}cache", lambda: daemon.settings.input_cache_size)
    site = site._replace(schemes=schemes, cache=cache, gpu_load=GpuLoad())
    inventory = await off_loop(Inventory, daemon.settings, daemon.config)
    inventory.attributes |= schemes.attributes()
    probe = Probe(daemon, inventory, _only_user(daemon))
    await probe.sample(None)
    sequel = await Startd(daemon, site, inventory, probe, enforcement).run()
    await site.clear()
    await off_loop(enforcement.close)
    if sequel is Sequel.STAY_STOPPED:
        daemon.exit_status = FOR_GOOD
    elif sequel is Sequel.RESTART and not daemon.leaving.is_set():
        daemon.start_afresh()


def _job_users(daemon: Daemon[StartdSettings]) -> JobUsers | None:
    if not daemon.keeps_users_apart:
        return None
    first, last = daemon.settings.slot_uid_range
    return JobUsers(daemon.settings.uid_domain, SlotUsers(range(first, last + 1)))


def _only_user(daemon: Daemon[StartdSettings]) -> str:
    """Without root, every job would run as the same user, and could read the others'."""
    if not daemon.membership:
        return ""
    return daemon.membership.only_user or ("" if daemon.keeps_users_apart else user_name())


run_daemon("startd", StartdSettings, serve)
