import json
from typing import NamedTuple

import pytest

from rayjt.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def rayjt_command(capfd, monkeypatch, tmp_path):
    """Runs a command line in this process, in an empty folder. The first argument is split at spaces."""
    monkeypatch.chdir(tmp_path)

    def run(line, *words):
        status = main([*line.split(), *map(str, words)])
        return Finished(status, *capfd.readouterr())

    return run
