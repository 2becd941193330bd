import shlex
from types import SimpleNamespace

import pytest

from voxmeans._cli import run


@pytest.fixture
def voxmeans_command(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def call(line, code=0):
        found = run(shlex.split(line))
        out, err = capsys.readouterr()
        assert found == code, err
        errors = [line for line in err.splitlines() if line and not line.startswith("Compiling")]
        return SimpleNamespace(out=out, errors=errors)

    return call
