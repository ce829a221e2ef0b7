"""What the admin has decided about matchmaking."""

from collections.abc import Mapping
from typing import NamedTuple

from kuntur._config.config import Config
from kuntur._config.knobs import NegotiatorSettings
from kuntur._config.sharing import ConcurrencyLimits, Group, concurrency_limits, groups


class Rules(NamedTuple):
    settings: NegotiatorSettings
    groups: Mapping[str, Group]
    limits: ConcurrencyLimits

    @classmethod
    def read(cls, settings: NegotiatorSettings, config: Config) -> "Rules":
        return cls(settings, groups(config), concurrency_limits(config))

    @property
    def expressions(self) -> list[str]:
        """Those that are evaluated for a slot and a job."""
        settings = self.settings
        texts = (
            settings.negotiator_pre_job_rank,
            settings.negotiator_post_job_rank,
            settings.preemption_requirements,
            settings.preemption_rank,
        )
        return [text for text in texts if text]
