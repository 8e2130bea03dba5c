import os

import pytest


@pytest.fixture
def commands(workdir, monkeypatch):
    """Defines stand-ins for a batch system's commands."""

    def define(**scripts):
        for name, script in scripts.items():
            (workdir / "bin" / name).write_text(f"#!/bin/bash\n{script}\n")
            (workdir / "bin" / name).chmod(0o755)

    (workdir / "bin").mkdir()
    monkeypatch.setenv("PATH", str(workdir / "bin"), prepend=os.pathsep)
    return define
