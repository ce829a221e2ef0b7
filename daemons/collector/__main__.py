from kuntur._config.knobs import CollectorSettings
from kuntur._daemon.ads import daemon_ad
from kuntur._daemon.life import Daemon, run_daemon
from kuntur._daemon.listening import bind, open_service
from kuntur._rpc.feed import AdKey
from kuntur._rpc.identity import Service
from kuntur._rpc.server import Server
from kuntur.daemons.collector.authority import Authority, refuse_membership
from kuntur.daemons.collector.service import CollectorService


async def serve(daemon: Daemon[CollectorSettings]) -> None:
    name = daemon.settings.full_hostname
    server = Server(Service.COLLECTOR, daemon.pool)
    service = CollectorService(daemon, server)
    local, address = bind(daemon, server, daemon.settings.collector_port)
    own_ad = daemon_ad("Collector", name, daemon.settings, MyAddress=f"<{address}>")
    service.listing.put_owned(AdKey("collector", name), own_ad, service)
    daemon.own_ads = lambda: [own_ad]
    chores = [service.expire_ads()]
    if daemon.membership:
        authority = Authority(daemon, server, address, service.spread_trust)
        service.submit_nodes = authority.submit_nodes
        chores.append(authority.keep_up())
    else:
        refuse_membership(server)
    await open_service(daemon, server, local, name)
    await daemon.run_until(daemon.stopping.wait(), *chores)
    await server.stop()


run_daemon("collector", CollectorSettings, serve)
