from kuntur._config.knobs import NegotiatorSettings
from kuntur._daemon.life import run_daemon
from kuntur.daemons.negotiator.negotiator import serve

run_daemon("negotiator", NegotiatorSettings, serve)
