"""The real SimGrid under our flags."""

import subprocess

from simcore.algorithms.registry import COLLECTIVES, algorithms
from tests.needs import DATA, needs_program
from tests.sweeper.libraries.helpers import exported, rule, table

PROGRAM = """#include <mpi.h>
int main(int argc, char **argv) { MPI_Init(&argc, &argv); return MPI_Finalize(); }
"""


@needs_program("smpicc", "smpirun")
def test_simgrid_knows_every_flag(tmp_path):
    names = {algorithm.collective: algorithm.name for algorithm in algorithms() if algorithm.family == "simgrid"}
    words = exported(
        table("simgrid", **{collective: [rule(name)] for collective, name in names.items()}), ranks=4, size=8
    ).text.split()
    (tmp_path / "empty.c").write_text(PROGRAM)
    subprocess.run(["smpicc", "empty.c", "-o", "empty"], cwd=tmp_path, check=True, timeout=120)
    command = ["smpirun", "-np", "4", "-platform", DATA / "platforms" / "crossbar.xml", *words, "./empty"]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True, timeout=120).stderr
    assert len(words) > len(COLLECTIVES) / 2
    for word in words:
        assert "Set '{}' to '{}'".format(*word.removeprefix("--cfg=").split(":")) in log
