import time

import pytest


@pytest.fixture(autouse=True)
def set_zone():
    """Run in UTC, and offer a way to change zone."""
    with pytest.MonkeyPatch.context() as patch:

        def set_zone(zone):
            patch.setenv("TZ", zone)
            time.tzset()

        set_zone("UTC")
        yield set_zone
    time.tzset()
