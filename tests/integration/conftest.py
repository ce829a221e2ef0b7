from contextlib import ExitStack

import pytest

from tests.integration.pools import running_pool


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """A pool of 4 cores and 4096 MB that a module's tests share. They must not harm it."""
    with running_pool(tmp_path_factory.mktemp("shared")) as pool:
        yield pool


@pytest.fixture
def new_pool(tmp_path_factory):
    """Call this, with any extra configuration, for a pool of the test's own."""
    with ExitStack() as pools:
        yield lambda config="": pools.enter_context(
            running_pool(tmp_path_factory.mktemp("own"), config)
        )
