"""docs/configuration.md and docs/clusters.md say what the code does."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from sweeper.cli import main
from sweeper.execution.plan import plan
from sweeper.experiment.cluster import Cluster
from sweeper.experiment.compose import compose_config
from tests.sweeper.helpers import experiment, write_experiment
from tests.test_docs import DOCS, blocks

pytestmark = pytest.mark.usefixtures("workdir")


def first_column(page, heading):
    section = (DOCS / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return {key for cell in re.findall(r"^\| (.*?) \|", section, re.MULTILINE) for key in re.findall(r"`(\w+)`", cell)}


def test_every_key_is_listed():
    assert first_column("configuration.md", "Keys") == set(compose_config().values)
    assert first_column("clusters.md", "Settings") == {field.name for field in fields(Cluster)}


@pytest.mark.parametrize("text", blocks("configuration.md", "yaml"), ids=lambda text: text.partition(":")[0])
def test_each_example_is_an_experiment(text):
    Path("example.yaml").write_text(text)
    assert plan(experiment("example.yaml"))


def test_the_sites_settings_reach_the_job_script(capsys):
    Path("cluster").mkdir()
    Path("cluster/site.yaml").write_text(blocks("clusters.md", "yaml")[0].replace("ib0", "lo"))
    assert main(["run", str(write_experiment()), "cluster=site", "--dry-run"]) == 0
    script = capsys.readouterr().out.partition("Job script")[2]
    for line in ("#SBATCH -A proj42", "#SBATCH --qos=normal", "#SBATCH -t 02:00:00", "module load python"):
        assert line in script.splitlines()
