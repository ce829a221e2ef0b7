from kuntur._config.knobs import StartdSettings
from kuntur._daemon.life import Daemon, run_daemon
from kuntur._execute.run import Site
from kuntur._processes import tag_for
from kuntur.daemons.startd.startd import Startd


async def serve(daemon: Daemon[StartdSettings]) -> None:
    site = await Site.take_over(tag_for(daemon.pool.path, daemon.instance), daemon.settings.execute)
    await Startd(daemon, site).run()
    await site.clear()


run_daemon("startd", StartdSettings, serve)
