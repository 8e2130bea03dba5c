import re

import pytest

from sweeper.api.run import plan_sweeps
from sweeper.cli import main

pytestmark = pytest.mark.usefixtures("workdir")


def test_the_starter_is_an_experiment_with_and_without_its_commented_keys(workdir):
    assert main(["init"]) == 0
    plain = plan_sweeps("experiment.yaml")[0]
    text, keys = re.subn(r"^# (\w+: )", r"\1", (workdir / "experiment.yaml").read_text(), flags=re.MULTILINE)
    (workdir / "all.yaml").write_text(text)
    assert keys == 5
    assert [group.name for group in plain.groups] == ["allreduce", "alltoall", "bcast"]
    assert plan_sweeps("all.yaml")[0].experiment.settings == ("latency",)


def test_a_platform_starts_from_a_preset(capsys):
    assert main(["init", "--platform", "dragonfly"]) == 0
    assert main(capsys.readouterr().out.splitlines()[-1].split()[1:]) == 0
    assert "dragonfly" in capsys.readouterr().out


def test_a_file_is_replaced_only_by_force(workdir, capsys):
    (mine := workdir / "mine.yaml").write_text("nodes: 4\n")
    assert main(["init", "mine.yaml"]) == 2
    assert "--force" in capsys.readouterr().err
    assert mine.read_text() == "nodes: 4\n"
    assert main(["init", "mine.yaml", "--force"]) == 0
    assert "platforms" in mine.read_text()
