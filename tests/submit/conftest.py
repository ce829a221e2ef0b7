import os

import pytest

from kuntur._config.reader import read_config
from kuntur._errors import KunturError
from kuntur._submit.description import read_description
from kuntur._submit.jobs import build
from kuntur.classad._ad import Ad


class Folder:
    """A place to write files and to submit from. Clusters are numbered from 1."""

    def __init__(self, path):
        self.path = path
        self.environ = {"PATH": os.defpath}
        self.warnings = []

    def write(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def describe(self, text, **options):
        config = read_config(None, self.environ)
        return read_description(
            text, source="job.sub", cwd=self.path, environ=self.environ, config=config, **options
        )

    def build(self, text, **options):
        submission = build(self.describe(text, **options), iter(range(1, 100)).__next__)
        self.warnings = [str(warning) for warning in submission.warnings]
        return submission

    def ads(self, text, **options):
        return [
            Ad(own | {"ClusterId": str(cluster.id), "ProcId": str(proc)}, Ad(cluster.common))
            for cluster in self.build(text, **options).clusters
            for proc, own in enumerate(cluster.procs)
        ]

    def ad(self, lines):
        """The one job of a file that has these lines from its second on."""
        (only,) = self.ads(f"executable = /bin/echo\n{lines}\nqueue")
        return only

    def refusal(self, text, **options):
        with pytest.raises(KunturError) as caught:
            self.build(text, **options)
        assert caught.value.remedy
        return str(caught.value)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
