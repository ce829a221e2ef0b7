from kuntur._config.knobs import ScheddSettings
from kuntur._daemon.life import run_daemon
from kuntur.daemons.schedd.schedd import serve

run_daemon("schedd", ScheddSettings, serve)
