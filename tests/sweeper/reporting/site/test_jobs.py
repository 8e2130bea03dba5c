"""A site's launcher before the real mpiexec and srun, on several nodes of this host."""

import shutil
from pathlib import Path

import pytest

from sweeper.libraries.launching import Nodes
from sweeper.verification.nodes import faked
from tests.needs import DATA
from tests.sweeper.reporting.site.sites import build_job, install, job_of, run
from tests.sweeper.slurm import needs_slurm, started_slurm
from tests.sweeper.verification.releases import installation, needs_mpich, on

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def launcher(library):
    build_job(library)
    return install(library)


@pytest.fixture
def launch(library, launcher, workdir):
    found = installation(library)

    def launch(counts, *words, cyclic=False, how="--verbose", variables=()):
        nodes = faked(found, Nodes(counts, cyclic), workdir)
        return run(
            launcher, how, found.launcher, *nodes.options, *words, variables={**nodes.variables, **dict(variables)}
        )

    return launch


@pytest.fixture
def explain(launch):
    return lambda *words, counts=(2, 2), **more: launch(counts, *words, how="--explain", **more).stdout


@on("openmpi", "openmpi-5.0", "mpich", "mpich-5.0")
def test_all_ranks_get_the_files_of_their_layout_and_a_ruled_call_changes(launch):
    assert job_of(launch((2, 2), "./app"), 4)[:2] == ({"block"}, {"2-block"})
    assert job_of(launch((2, 2), "./app", cyclic=True), 4)[:2] == ({"cyclic"}, {"2-cyclic"})
    # To the first node, this looks like 3 x 2.
    unequal = launch((2, 1, 3), "./app")
    assert job_of(unequal, 6).settings == set()
    assert "plain: the nodes have unequal rank counts" in unequal.stderr


@on("mpich")
def test_other_layouts_run_plain(explain):
    assert explain("./app", counts=(2, 2, 2)).startswith("tuned: 3 x 2 ranks in block mapping")
    for counts in (2,), (2, 2, 2, 2), (3, 3):
        assert f"plain: there are no files for {len(counts)} x {counts[0]} ranks" in explain("./app", counts=counts)


@on("openmpi", "openmpi-5.0")
def test_open_mpi_stays_plain_under_settings_of_the_users_own(explain, workdir):
    forced = "coll_tuned_bcast_algorithm"
    assert explain("--mca", forced, "2", "./app") == f"plain: OMPI_MCA_{forced} is already set\n"
    Path(".openmpi").mkdir()
    Path(".openmpi/mca-params.conf").write_text(f"{forced} = 2\n")
    answer = explain("./app", variables={"HOME": str(workdir)})
    assert answer.startswith("plain: ")
    assert forced in answer


@on("mpich")
def test_mpich_stays_plain_under_a_forced_algorithm(explain):
    forced = "MPIR_CVAR_BCAST_INTRA_ALGORITHM"
    for words in [forced, "binomial"], [f"{forced}=binomial"]:
        assert explain("-genv", *words, "./app") == f"plain: {forced} is already set\n"


@needs_mpich
@on("mpich-5.0")
def test_the_library_is_the_programs_and_not_the_launchers(explain):
    run("mpicc.mpich", DATA / "site-job.c", "-o", "older", check=True)
    assert explain("./older").startswith("plain: ./older uses MPICH 4.0.")
    assert explain("env", "./app").startswith("plain: env is not linked with MPICH")
    assert explain("env", "./app", variables={"COLLSWEEP_PROGRAM": "./app"}).startswith("tuned")


@needs_mpich
@on("openmpi")
def test_files_for_a_later_release_or_another_library_are_not_used(launcher, explain):
    build_job("mpich", "other")
    assert explain("./other").startswith("plain: ./other is not linked with Open MPI")
    shutil.rmtree(launcher.parents[1])
    install("openmpi", version=(4, 1, 99))
    assert "and the files are for 4.1.99" in explain("./app")


@on("openmpi")
def test_a_path_that_open_mpi_would_hand_to_a_shell_stays_text(workdir, library):
    build_job(library)
    nodes = faked(found := installation(library), Nodes((2, 2)), workdir)
    launcher = install(library, "$(touch ran)")
    answer = run(launcher, "--explain", found.launcher, *nodes.options, "./app", variables=nodes.variables).stdout
    assert "cannot pass on the path" in answer
    assert not Path("ran").exists()


@needs_slurm
@on("mpich")
def test_srun(launcher):
    steps = {
        "block": "-N2 -n4 --mpi=pmi2 -o %t.out",
        "cyclic": "--nodes 2 --ntasks=4 -m cyclic --mpi pmi2",
        "unequal": "-n6 -m arbitrary -w node0,node0,node1,node2,node2,node2 --mpi=pmi2",
    }
    script = "".join(f'"$0" --verbose srun {step} ./app > {name} 2> {name}.err\n' for name, step in steps.items())
    with started_slurm(nodes=3, cores=3):
        assert "use sbatch or salloc" in run(launcher, "--explain", "srun", "-N2", "./app").stdout
        words = ["salloc", "-N3", "-n9", "sh", "-ec", script, launcher]
        finished = run(*words, variables={"UCX_TLS": "self,sysv,posix"})
    assert finished.returncode == 0, finished.stderr
    assert job_of(run("cat", *Path().glob("?.out")), 4)[:2] == ({"block"}, {"2-block"})
    assert job_of(run("cat", "cyclic"), 4)[:2] == ({"cyclic"}, {"2-cyclic"})
    assert job_of(run("cat", "unequal"), 6).settings == set()
    assert "unequal rank counts" in Path("unequal.err").read_text()
