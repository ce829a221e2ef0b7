import os

from kuntur._pool.directory import PoolDirectory, not_yours


def holds_a_pool(pool: PoolDirectory) -> bool:
    """Someone else's pool, which we cannot look into, is refused rather than said to be absent."""
    if pool.path.is_dir() and not os.access(pool.path, os.X_OK):
        raise not_yours(pool)
    return pool.exists()
