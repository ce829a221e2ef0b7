"""Shared pools on loopback, where each host is a folder."""

import json
from contextlib import ExitStack, contextmanager

from kuntur._pool.stop import stop_pool
from tests.integration.pools import Pool, wait_for

ON_LOOPBACK = "NETWORK_INTERFACE = 127.0.0.1\nCOLLECTOR_PORT = 0\nSCHEDD_PORT = 0\n"
NO_JOBS = "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR\n"


class Host(Pool):
    def __init__(self, folder, config=""):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
        super().__init__(folder, ON_LOOPBACK + config)
        self.config.chmod(0o644)

    def join(self, line, *options, **keywords):
        words = "--from", "-", "--dir", self.path, "--config", self.config, *options
        return self.run("join", *words, input=line, **keywords)

    def audited(self):
        path = self.path / "log/AuditLog"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


class Manager(Host):
    def __init__(self, folder, config, hosts):
        super().__init__(folder, config)
        self._folder, self._hosts = folder, hosts

    def up(self):
        self.run("up", "--shared", "--dir", self.path, "--config", self.config, "--detach")

    def invite(self, *options):
        return self.run("invite", *options).stdout

    def host(self, name, config=""):
        """A folder that has yet to join, and is stopped with the pool."""
        host = Host(self._folder / name, f"FULL_HOSTNAME = {name}\n{config}")
        self._hosts.callback(stop_and_check, host)
        return host

    def joined(self, name, *options, config=""):
        """The options are `kuntur invite`'s."""
        host = self.host(name, config)
        host.join(self.invite(*options))
        return host

    def lists(self, name, ad_type="Machine"):
        return list(self.collector.query(ad_type, f'Machine == "{name}"'))

    def await_absence(self, name, ad_type="Machine"):
        wait_for(lambda: not self.lists(name, ad_type), f"{name} to leave")


def stop_and_check(host):
    if host.directory.exists():
        stop_pool(host.directory)
    for log in host.path.glob("log/*"):
        assert "Traceback" not in log.read_text(), log.read_text()


@contextmanager
def shared_pool(folder, config=""):
    """For jobs to run as other users, they must be able to reach the folder."""
    with ExitStack() as hosts:
        manager = Manager(folder, f"FULL_HOSTNAME = manager\n{config}", hosts)
        hosts.callback(stop_and_check, manager)
        manager.up()
        yield manager
