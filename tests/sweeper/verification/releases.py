"""The installed releases of both libraries: Debian's, and later ones in the folder that .ci/mpi fills."""

import os
import re
import tempfile
from pathlib import Path

import pytest

from sweeper.libraries.checks import Job
from sweeper.libraries.export import tuning_files
from sweeper.libraries.launching import Launch, Nodes
from sweeper.libraries.mpich.base import find_base
from sweeper.libraries.mpich.tree import patched
from sweeper.libraries.openmpi.writer import classic
from sweeper.libraries.registry import LIBRARIES
from sweeper.verification.installation import find_installation, run_process
from sweeper.verification.nodes import faked
from sweeper.verification.opening import open_file
from sweeper.verification.probe import Probe
from tests.needs import REQUIRED, needs_program

FOLDER = Path(os.environ.get("COLLSWEEP_MPI", Path(__file__).parents[3] / ".mpi"))
LATER = ("openmpi-5.0", "mpich-4.1.2", "mpich-4.2.3", "mpich-4.3.2", "mpich-5.0")
needs_openmpi = needs_program("mpicc.openmpi", "mpiexec.openmpi")
needs_mpich = needs_program("mpicc.mpich", "mpiexec.mpich", "mpichversion")
NEEDS = {"openmpi": needs_openmpi, "mpich": needs_mpich} | {
    name: pytest.mark.skipif(not (REQUIRED or (FOLDER / name).is_dir()), reason=f"needs {name}: run .ci/mpi")
    for name in LATER
}

# Open MPI 5's launcher refuses to keep to loopback, so it gets a network of its own.
_ISOLATED = """#!/bin/sh
exec unshare --map-root-user --net sh -c 'ip link set lo up && ip link add name one type veth peer name two &&
    ip address add 10.0.0.1/24 dev one && ip link set one up && ip link set two up && exec "$0" "$@"' {} "$@"
"""


def on(*names):
    """Runs a test with each release on the PATH. Its argument `library` is "openmpi" or "mpich"."""
    chosen = [pytest.param(name, marks=NEEDS[name]) for name in names or NEEDS]
    return pytest.mark.parametrize("library", chosen, indirect=True)


def load(release, monkeypatch, scratch):
    """As `module load` would."""
    library = release.partition("-")[0]
    if release in LATER:
        if library == "openmpi":
            (scratch / "mpiexec").write_text(_ISOLATED.format(FOLDER / release / "bin" / "mpiexec"))
            (scratch / "mpicc").write_text(f'#!/bin/sh\nexec {FOLDER / release / "bin" / "mpicc"} "$@"\n')
            for script in scratch.iterdir():
                script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{scratch}:{FOLDER / release / 'bin'}", prepend=":")
        monkeypatch.setenv("OMPI_CC", "gcc")
        monkeypatch.setenv("MPICH_CC", "gcc")
        assert installed_version(library).startswith(release.partition("-")[2])
    return library


def installation(library):
    return find_installation(LIBRARIES[library])


def run_on_nodes(library, counts, command, cyclic=False, options=(), variables=()):
    """The output of a program that ran on faked nodes with `counts` ranks. `options` are for the launcher."""
    found = installation(library)
    with tempfile.TemporaryDirectory() as folder:
        launch = faked(found, Nodes(tuple(counts), cyclic), Path(folder)).plus(Launch(options, dict(variables)))
        status, output = run_process([found.launcher, *launch.options, *command], launch.variables)
    assert status == 0, output
    # Open MPI's launcher warns when its agent has started before it could set the agent's process group.
    return re.sub(r"(?m)^\[.*\] plm:\w+: Warning: setpgid.*\n", "", output)


def check_for(library, path, counts):
    """It has the launch that loads the file."""
    return open_file(Path(path)).check(Job(installation(library).version, Nodes(counts), Path(path).absolute().parent))


def probe_for(library, path, counts):
    """The program that `verify` would build for the file, on faked nodes with `counts` ranks."""
    job = Job(installation(library).version, Nodes(counts), Path(path).absolute().parent)
    return Probe(installation(library), job, check_for(library, path, counts))


def installed_version(library):
    return ".".join(map(str, installation(library).version))


def export(table):
    """As `select` writes it for the installed release."""
    target = LIBRARIES[table.library].target(table.library, installation(table.library).version, None)
    exported = tuning_files(table, target, "tuning")
    assert not exported.left_out
    for suffix, text in exported.texts.items():
        Path(f"tuning{suffix}").write_text(text)
    return Path("tuning")


def export_unchecked(table):
    """With the rules that `select` would leave out."""
    version = installation(table.library).version
    text = classic(table, version) if table.library == "openmpi" else patched(table, find_base().tree, version)
    Path("tuning").write_text(text)
    if table.library == "mpich":
        Path("tuning.ch4").write_text(patched(table, find_base().device, version, device=True))
    return Path("tuning")
