"""How old a running job's figures can be, on a fake clock."""

from itertools import pairwise
from unittest.mock import Mock

import pytest

from kuntur._cgroups.limits import Limits
from kuntur._launcher.warden import Warden
from kuntur._rpc.streams import HEARTBEAT_SECONDS


@pytest.mark.parametrize("is_polled", [False, True])
def test_figures_are_replaced_within_10_s_though_they_wait_for_a_heartbeat(is_polled):
    jobs, reports, now = [], {}, 0.0
    warden = Warden(jobs, lambda measured: reports[measured.serial].append(now))
    for serial, until in enumerate((7.3, 20.1, 120)):
        account = Mock(limits=Limits(), is_polled=is_polled, overdraft=0, sample=lambda: None)
        times = dict.fromkeys(("began", "sampled", "reported"), now)
        jobs.append(Mock(serial=serial, account=account, excess=None, **times))
        reports[serial] = [now]
        warden.admit(jobs[-1], now)
        while (now := min(warden.due, until)) < until:
            warden.watch(now)
    gaps = [after - before for each in reports.values() for before, after in pairwise([*each, now])]
    assert max(gaps) + HEARTBEAT_SECONDS < 10
