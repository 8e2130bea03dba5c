"""A site's modules, loaded by the real Lmod and Environment Modules."""

import shutil
from pathlib import Path

import pytest

from tests.needs import REQUIRED, needs_program
from tests.sweeper.reporting.site.sites import install, run
from tests.sweeper.verification.releases import FOLDER

LMOD = FOLDER / "lmod/lmod/lmod/libexec/lmod"
needs_lmod = pytest.mark.skipif(not (REQUIRED or LMOD.exists()), reason="needs Lmod: run .ci/mpi")
pytestmark = [
    pytest.mark.usefixtures("workdir"),
    pytest.mark.parametrize(
        "tool",
        [pytest.param(LMOD, marks=needs_lmod), pytest.param("modulecmd", marks=needs_program("modulecmd"))],
        ids=["lmod", "environment-modules"],
    ),
]
MODULE = "collsweep-site/openmpi-4.1-5.0"


def shell(tool, modulefiles, script):
    start = 'module() { eval "$("$TOOL" bash "$@")"; }; module use "$1"; '
    return run(
        "bash", "-c", start + script, "bash", modulefiles, variables={"TOOL": str(tool), "HOME": str(Path.cwd())}
    )


def test_a_moved_site_is_loaded_and_unloaded(tool):
    launcher = install("openmpi", "the site's [exit] folder")
    script = f"""module load {MODULE}; type -P collsweep-launch; echo "$COLLSWEEP_SITE"
        module help {MODULE}; module unload {MODULE}; type -P collsweep-launch || echo gone$COLLSWEEP_SITE"""
    finished = shell(tool, launcher.parents[1] / "modulefiles", script)
    assert finished.stdout.splitlines() == [str(launcher), str(launcher.parents[1]), "gone"], finished.stderr
    assert "Assumes: nothing." in " ".join(finished.stderr.split())


def test_a_module_outside_its_folder_says_so(tool):
    copy = shutil.copytree(install("openmpi").parents[1] / "modulefiles", Path("elsewhere").absolute())
    finished = shell(tool, copy, f'module load {MODULE}; echo "$COLLSWEEP_SITE"')
    assert finished.stdout == "\n"
    assert "outside its folder" in " ".join(finished.stderr.split())
