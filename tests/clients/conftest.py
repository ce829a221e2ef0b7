from tests.integration.conftest import new_pool

__all__ = ["new_pool"]
