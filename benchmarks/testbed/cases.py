"""The libraries, layouts and calls that are timed, and their targets."""

import os
from pathlib import Path
from typing import NamedTuple

from benchmarks.process import ROOT
from sweeper.inputs.measurements.benchmark_output import BUFFER_SIZED

RELEASES = {"openmpi": "openmpi-5.0", "mpich": "mpich-5.0"}
COLLECTIVES = ("allreduce", "reduce", "bcast", "allgather", "alltoall", "gather", "scatter")
MEGABITS = 50  # a second, of every link
_SIZES, _MOST_BUFFER = (1 << 14, 1 << 16, 1 << 18, 1 << 20), 1 << 22

PLAIN, PROMISED, UNPROMISED = "plain", "promised", "unpromised"
PROMISES = {PROMISED: ("--commutative", "--uniform-types"), UNPROMISED: ()}

Call = tuple[str, int]  # a collective and a size
Times = dict[Call, dict[str, list[float]]]  # the seconds in each launch, by variant
MOST_ERROR = 0.15  # The target for the median error of predicted times.


class Findings(NamedTuple):
    times: Times
    errors: list[float]  # of the first round's platform, on algorithms that it has not seen


class Layout(NamedTuple):
    title: str
    nodes: int
    ranks_per_node: int
    target: float  # for Open MPI's mean gain with both promises
    placement: str = "block"
    leaves: int = 1  # Each has one uplink, as fast as a node's link.

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node

    @property
    def calls(self) -> list[Call]:
        """All sizes at which a rank's whole buffer is within the limit."""
        blocks = {collective: 1 if collective in BUFFER_SIZED else self.ranks for collective in COLLECTIVES}
        return [(name, size) for name in COLLECTIVES for size in _SIZES if size * blocks[name] <= _MOST_BUFFER]


LAYOUTS = {
    "block": Layout("4 x 4, block", 4, 4, 1.3),
    "cyclic": Layout("4 x 4, cyclic", 4, 4, 1.15, placement="cyclic"),
    "single": Layout("8 x 1", 8, 1, 1.3),
    "leaves": Layout("8 x 2, two leaves", 8, 2, 1.15, leaves=2),
}


class Case(NamedTuple):
    library: str
    layout_name: str

    @property
    def layout(self) -> Layout:
        return LAYOUTS[self.layout_name]

    @property
    def prefix(self) -> Path:
        return Path(os.environ.get("COLLSWEEP_MPI", ROOT / ".mpi"), RELEASES[self.library]).resolve()

    @property
    def target(self) -> float | None:
        return self.layout.target if self.library == "openmpi" else None

    @property
    def plain_line(self) -> str:
        """Starts `./app` in the layout, and sets nothing else."""
        layout, cyclic = self.layout, self.layout.placement == "cyclic"
        if self.library == "mpich":
            return f"mpiexec -n {layout.ranks} -ppn {1 if cyclic else layout.ranks_per_node} ./app"
        return f"mpirun --map-by ppr:{layout.ranks_per_node}:node --rank-by {'node' if cyclic else 'slot'} ./app"
