import pytest


@pytest.fixture
def write(tmp_path):
    """Writes a file of the machine whose `/` is `tmp_path`."""

    def write(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write
