import pytest

from kuntur._config.reader import read_config


@pytest.fixture
def read(tmp_path):
    """Read a configuration from text, which is saved as pool.conf."""

    def read(text, environ=None, **options):
        path = tmp_path / "pool.conf"
        path.write_text(text, errors="surrogateescape")
        return read_config(path, environ or {}, **{"default_local_dir": tmp_path} | options)

    return read
