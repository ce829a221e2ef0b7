"""The pool's ads."""

from collections.abc import Iterable, Sequence
from typing import overload

from kuntur._api.arguments import Constraint, attribute_names, check_is_local, constraint_text
from kuntur._api.config import current_pool, submit_config
from kuntur._api.enums import AdType, DaemonType
from kuntur._api.problems import unsupported, wrong_type
from kuntur._client import ad_file
from kuntur._client.ad_commands import INVALIDATIONS, UPDATES
from kuntur._client.collector import CollectorClient
from kuntur._client.schedd import ScheddClient
from kuntur._errors import KunturError, Place
from kuntur._text import excerpt
from kuntur._version import CONDOR_VERSION
from kuntur.classad._public import ClassAd, unwrap, wrap
from kuntur.classad._values import literal

_MY_TYPES = {
    AdType.Startd: "Machine",
    AdType.Slot: "Machine",
    AdType.Schedd: "Scheduler",
    AdType.Master: "DaemonMaster",
    AdType.Submitter: "Submitter",
    AdType.Collector: "Collector",
    AdType.Negotiator: "Negotiator",
    AdType.License: "License",
    AdType.HAD: "HAD",
    AdType.Credd: "CredD",
    AdType.Grid: "Grid",
    AdType.Placementd: "PlacementD",
    AdType.Defrag: "Defrag",
    AdType.Accounting: "Accounting",
}
_IS_GENERIC = f"!member(MyType, {literal([*_MY_TYPES.values(), 'Demand', 'Wait'])})"
_DAEMON_ADS = {
    DaemonType.Schedd: AdType.Schedd,
    DaemonType.Startd: AdType.Startd,
    DaemonType.Collector: AdType.Collector,
    DaemonType.Negotiator: AdType.Negotiator,
}
_LOCATION = ("MyType", "Name", "Machine", "MyAddress", "CondorVersion")


class Collector:
    """The collector of the pool that the environment selects. Threads may share one.

    `pool`, if given, must be that collector's address or ad.
    """

    def __init__(
        self, pool: str | ClassAd | Sequence[str] | None = None, security: None = None
    ) -> None:
        if security is not None:
            raise unsupported("security", "leave it out: the pool knows you by your user id")
        self._pool = current_pool()
        self._client = CollectorClient(self._pool)
        if isinstance(pool, ClassAd):
            pool = str(pool.get("MyAddress"))
        for address in [pool] if isinstance(pool, str) else pool or ():
            check_is_local("the collector at", address, self._addresses())

    def _addresses(self) -> list[str]:
        if (membership := self._pool.membership()) is None:
            return [self._pool.last_address("collector")]
        listed = [str(ad.get("MyAddress")) for ad in self.locateAll(DaemonType.Collector)]
        known = [membership.collector, self._client.connection.about("address"), *listed]
        addresses = [address.strip("<>") for address in known if address]
        # The port may be left out, as in COLLECTOR_HOST.
        return [*addresses, *(address.rpartition(":")[0] for address in addresses)]

    def __repr__(self) -> str:
        return f"<Collector of the pool in {self._pool.path}>"

    def query(
        self,
        ad_type: AdType = AdType.Any,
        constraint: Constraint = None,
        projection: Iterable[str] | None = None,
        statistics: None = None,
    ) -> list[ClassAd]:
        """The ads of a type, in order of name. Generic ones are those that no AdType is for."""
        if not isinstance(ad_type, AdType):
            raise wrong_type("ad_type", "an AdType", ad_type)
        if statistics:
            raise unsupported("statistics", "leave it out: ads come with all that they have")
        text = constraint_text(constraint)
        if ad_type is AdType.Generic:
            text = f"{_IS_GENERIC} && ({text or 'true'})"
        elif ad_type is not AdType.Any and ad_type not in _MY_TYPES:
            raise unsupported(
                f"AdType.{ad_type.name}", "a startd lists only slots: use AdType.Slot"
            )
        ads = self._client.query(_MY_TYPES.get(ad_type, ""), text, attribute_names(projection))
        return [wrap(ad) for ad in ads]

    @overload
    def locate(self, daemon_type: DaemonType, name: None = None) -> ClassAd: ...

    @overload
    def locate(self, daemon_type: DaemonType, name: str) -> ClassAd | None: ...

    def locate(self, daemon_type: DaemonType, name: str | None = None) -> ClassAd | None:
        """The daemon with this name or on this host, or None. With no name, the pool's own."""
        if name is not None:
            wanted = f"Name == {literal(name)} || Machine == {literal(name)}"
            return next(iter(self._locations(daemon_type, wanted)), None)
        if daemon_type is DaemonType.Schedd:
            return self._own_schedd()
        for ad in self._locations(daemon_type, "true"):
            return ad
        raise KunturError(
            f"the pool lists no {daemon_type.name.lower()}",
            remedy=f"see `{self._pool.command('health')}`",
        )

    def locateAll(self, daemon_type: DaemonType) -> list[ClassAd]:
        """The name, host, version and any address of each daemon of a type."""
        return self._locations(daemon_type, "true")

    def advertise(
        self, ad_list: Iterable[ClassAd], command: str = "UPDATE_AD_GENERIC", use_tcp: bool = True
    ) -> None:
        """List or unlist ads, by any command of `kuntur advertise`. All are checked first."""
        if not use_tcp:
            raise unsupported("use_tcp=False")
        word = command.upper()
        entries = [
            ad_file.Entry(Place(f"ad_list[{index}]"), unwrap(ad).copy())
            for index, ad in enumerate(ad_list)
        ]
        if word in UPDATES:
            self._client.advertise([ad_file.update(entry, UPDATES[word]) for entry in entries])
        elif word in INVALIDATIONS:
            for call in ad_file.invalidations(entries, INVALIDATIONS[word]):
                self._client.invalidate(*call)
        else:
            raise unsupported(f"the command {excerpt(command)}", "see `kuntur advertise --help`")

    def _locations(self, daemon_type: DaemonType, constraint: str) -> list[ClassAd]:
        if not isinstance(daemon_type, DaemonType):
            raise wrong_type("daemon_type", "a DaemonType", daemon_type)
        if daemon_type not in _DAEMON_ADS:
            known = ", ".join(each.name for each in _DAEMON_ADS)
            raise unsupported(f"DaemonType.{daemon_type.name}", f"use one of {known}")
        whole = f"DynamicSlot =!= true && ({constraint})"
        return self.query(_DAEMON_ADS[daemon_type], whole, _LOCATION)

    def _own_schedd(self) -> ClassAd:
        """Ask the schedd itself: for a moment after either restarts, it is not listed."""
        connection = ScheddClient(self._pool).connection
        about = connection.about
        if not connection.is_local and (listed := self.locate(DaemonType.Schedd, about("name"))):
            return listed
        return ClassAd(
            {
                "MyType": "Scheduler",
                "Name": about("name"),
                "Machine": submit_config(self._pool).value("FULL_HOSTNAME"),
                "MyAddress": f"<{about('address')}>",
                "CondorVersion": CONDOR_VERSION,
            }
        )
