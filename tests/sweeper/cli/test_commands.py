import subprocess
import sys
from pathlib import Path

import pytest

from simcore.algorithms import registry
from sweeper.cli import main
from sweeper.cli.commands import COMMANDS
from sweeper.execution.cache import Cache
from sweeper.results.reader import read_result
from tests.sweeper.helpers import write_experiment

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        assert main([str(word) for word in words]) == status
        return capsys.readouterr()

    return run


def assert_tidy(text):
    assert "\033" not in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("words", [[], *([name] for name in COMMANDS)])
def test_help_has_an_example_and_fits(words, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        main([*words, "--help"])
    text = capsys.readouterr().out
    assert " ".join(["collsweep", *words]) in text.partition("example:")[2]
    assert_tidy(text)


@pytest.mark.parametrize("words", [["--help"], ["run", "nodes=99999"]])
def test_help_and_mistakes_import_neither_dask_nor_xarray(words):
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sweeper.cli", *words], capture_output=True, text=True, timeout=60
    )
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "sweeper.cli" in imported
    assert not imported & {"dask", "distributed", "xarray", "pandas"}
    assert "Traceback" not in finished.stderr


def test_run_prints_the_table_that_select_prints(command):
    ran = command("run", write_experiment(), "--out", "here", "nodes=4", "--cache", "c.sqlite", "sizes=8..1MiB")
    assert ran.out.strip() == command("select", "here").out.strip()
    assert "simgrid.lr" in ran.out
    assert "simgrid.rdb" in ran.out
    assert "36 simulated, 0 from the cache" in ran.err
    assert_tidy(ran.out + ran.err)
    assert sorted(path.name for path in Path("here").iterdir()) == ["config.yaml", "timings.nc"]


def test_run_keeps_the_cells_that_its_table_adds_in_the_named_cache(command):
    assert "8 simulated" in command("run", write_experiment(), "--cache", "c.sqlite").err
    with Cache("c.sqlite") as cache:
        assert cache.usage().cells > 8
    assert not Path("outputs/cache.sqlite").exists()


def test_a_large_grid_of_settings_prints_only_its_first_table(command):
    ran = command("run", write_experiment(nodes=2, sizes=8, settings={"latency": [f"{n}us" for n in range(1, 41)]}))
    assert ran.out.count("Table for") == 1
    assert "first of 40 platforms and settings" in ran.err
    assert command("select", "outputs/small").out.count("Table for") == 40


def test_bad_input_is_one_line_and_leaves_earlier_results_alone(command):
    command("run", write_experiment())
    before = {path: path.read_bytes() for path in Path("outputs").rglob("*.*")}
    refused = command("run", "experiment.yaml", "nodes=5000", "--force", status=2)
    assert refused.err.startswith("collsweep: error: command line: nodes: 5,000")
    assert refused.err.count("\n") == 1
    assert {path: path.read_bytes() for path in Path("outputs").rglob("*.*")} == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gone.yaml"], "cannot read the file gone.yaml"),
        (["taper"], "write experiment=taper"),
        (["ours.xml"], "write platforms=ours.xml"),
        (["a.yaml", "b.yaml"], "a.yaml and b.yaml are both files"),
    ],
)
def test_what_is_no_experiment(command, words, message):
    write_experiment("a.yaml"), write_experiment("b.yaml")
    assert message in command("run", *words, status=2).err


def test_a_list_that_the_shell_has_split(command):
    assert "nodes: [2, 3, 5]" in command("run", "nodes=[2,", "3,", "5]", write_experiment(), "--dry-run").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cluster=local", "cluster.workers=100000"], "cluster: workers: 100,000 is past the limit"),
        (["cluster=remote", "cluster.address=tls://127.0.0.1:1", "cluster.tls={ca_file:a,cert:b}"], "no file a"),
        (["--cache", "."], "the cache . is a folder"),
    ],
)
def test_what_this_machine_cannot_do_is_refused(command, words, message):
    assert message in command("run", "nodes=4", write_experiment(), *words, "--dry-run", status=2).err


def test_dry_run_counts_cells_and_writes_nothing(command):
    text = command("run", write_experiment(), "--dry-run").out
    assert "missing           8\n" in text
    assert not Path("outputs").exists()
    command("run", "experiment.yaml")
    text = command("run", "experiment.yaml", "nodes=[4,6,8]", "--dry-run").out
    for expected in ("nodes: [4, 6, 8]", "cached            8\n", "missing           4\n", "time", "memory"):
        assert expected in text
    assert read_result("outputs/small").tree["allreduce"].sizes["nodes"] == 2
    assert "would be refused" in command("run", "experiment.yaml", "nodes=8", "--dry-run").err


@pytest.mark.parametrize(("kind", "directive"), [("slurm", "#SBATCH -p short"), ("pbs", "#PBS -q short")])
def test_dry_run_shows_the_job_script(command, kind, directive):
    words = [
        "run",
        write_experiment(),
        f"cluster={kind}",
        "cluster.queue=short",
        "cluster.walltime=12:00:00",
        "--dry-run",
    ]
    script = command(*words).out.partition("Job script")[2]
    for expected in (directive, "12:00:00", "--nthreads 1 --memory-limit 2.00GiB --nworkers 16"):
        assert expected in script
    assert "cluster.options" in command(*words, "cluster.options.nonsense=1", status=2).err


def test_list_shows_parameters_and_restrictions(command):
    text = command("list").out
    assert_tidy(text)
    assert all(f"  {algorithm.name}" in text for algorithm in registry.algorithms())
    assert "fat-tree" in text
    assert "Needs a power-of-two rank count" in " ".join(command("list", "alltoall", "simgrid.pair").out.split())
    chosen = command("list", "bcast", "openmpi").out
    assert "openmpi.chain(segment=0,fanout=4)" in chosen
    assert "simgrid." not in chosen
    assert command("list", "Allreduce", "ring").out.split()[:2] == ["allreduce", "openmpi.ring"]
    assert "did you mean 'bcast'" in command("list", "bcats", status=2).err


def test_nothing_slow_is_imported_before_ctrl_c_is_handled():
    subprocess.run([sys.executable, "-c", "import sys, sweeper.cli; assert 'numpy' not in sys.modules"], check=True)
