"""The benchmarks that a machine is first measured with, the most needed first."""

from collections.abc import Iterator
from typing import NamedTuple

from simcore.labels import Label
from sweeper.inputs.measurements.benchmark_output import BUFFER_SIZED
from sweeper.libraries.library import Library

_KIB, _MIB = 1 << 10, 1 << 20
_SMALLEST = 8
_SPREAD, _FULL, _ONE, _TWO = "one rank a node", "full nodes", "one node", "two full nodes"


class Run(NamedTuple):
    """One launch, of the sizes from `least` to `most` by doubling."""

    collective: str
    label: Label | None  # None is a plain run.
    nodes: int
    ranks_per_node: int
    least: int
    most: int
    # On slow links the sizes are scaled down, and it runs "all" of them, the "largest" or the "smaller" ones.
    # "exact" ones are run as they are.
    part: str = "all"
    cyclic: bool = False


class _Benchmark(NamedTuple):
    layout: str
    collective: str
    stems: str  # It runs the first of these algorithms that the library has.
    most: int  # bytes in a rank's whole buffer
    least: int = _SMALLEST


# One for each collective and layout. Together they show every cost of the model.
_COVER = (
    _Benchmark(_SPREAD, "allreduce", "recursive_doubling", 16 * _MIB),  # reductions
    _Benchmark(_SPREAD, "bcast", "binomial", 16 * _MIB),  # shared links
    _Benchmark(_SPREAD, "reduce", "rabenseifner reduce_scatter_gather", 64 * _MIB),  # page faults
    _Benchmark(_SPREAD, "allgather", "ring", 16 * _MIB),  # traffic both ways
    _Benchmark(_SPREAD, "alltoall", "pairwise", 16 * _MIB),  # taper
    _Benchmark(_SPREAD, "gather", "basic_linear binomial", 16 * _MIB),  # overheads
    _Benchmark(_SPREAD, "scatter", "linear_nb binomial", 16 * _MIB),
    _Benchmark(_SPREAD, "reduce_scatter", "ring pairwise", 64 * _MIB),
    _Benchmark(_FULL, "allreduce", "rabenseifner reduce_scatter_allgather", 16 * _MIB),
    _Benchmark(_FULL, "bcast", "scatter_allgather_ring scatter_ring_allgather", 16 * _MIB),  # sends that block
    _Benchmark(_FULL, "reduce", "binomial", 16 * _MIB),
    _Benchmark(_FULL, "allgather", "ring", 16 * _MIB),
    _Benchmark(_FULL, "alltoall", "pairwise", 16 * _MIB),  # cards
    _Benchmark(_FULL, "gather", "binomial", 64 * _MIB),
    _Benchmark(_FULL, "scatter", "binomial", 16 * _MIB),
    _Benchmark(_FULL, "reduce_scatter", "recursive_halving", 16 * _MIB),
    _Benchmark(_ONE, "allreduce", "recursive_doubling", 16 * _MIB),  # sockets
    _Benchmark(_ONE, "bcast", "binomial", 16 * _MIB),
    _Benchmark(_ONE, "reduce", "binomial", 16 * _MIB),
    _Benchmark(_ONE, "allgather", "ring", 16 * _MIB),  # memory bandwidth
    _Benchmark(_ONE, "alltoall", "pairwise", 16 * _MIB),  # the links between sockets
    _Benchmark(_ONE, "gather", "basic_linear binomial", 16 * _MIB),
    _Benchmark(_ONE, "scatter", "basic_linear binomial", 16 * _MIB),  # the eager threshold within a node
    _Benchmark(_ONE, "reduce_scatter", "recursive_halving", 16 * _MIB),
)
# These tell costs apart that the others only show together.
_FURTHER = (
    _Benchmark(_TWO, "alltoall", "linear scattered", 4 * _MIB),  # the cards' message rate
    _Benchmark(_TWO, "allreduce", "recursive_doubling", 4 * _MIB),  # cards
    _Benchmark(_SPREAD, "bcast", "pipeline(segment=8192) pipelined_tree", _MIB, 16 * _KIB),  # the order of messages
    _Benchmark(_SPREAD, "scatter", "binomial", 16 * _MIB, _KIB),  # socket buffers
    _Benchmark(_SPREAD, "alltoall", "modified_bruck brucks", 4 * _MIB),  # copies
    _Benchmark(_SPREAD, "allgather", "brucks recursive_doubling", 16 * _MIB),  # exchanges
    _Benchmark(_SPREAD, "allreduce", "reduce_scatter_allgather ring", 64 * _MIB, 256 * _KIB),  # large buffers
)


def first_round(library: Library, nodes: int, ranks_per_node: int) -> dict[str, list[Run]]:
    """The runs under their headings. A budget that ends early has covered each collective and layout first."""
    layouts = {_SPREAD: (nodes, 1)}
    if ranks_per_node > 1:
        layouts |= {_FULL: (nodes, ranks_per_node), _ONE: (1, ranks_per_node), _TWO: (2, ranks_per_node)}
    cover, further = (list(_runs(benchmarks, library, layouts)) for benchmarks in (_COVER, _FURTHER))
    both = (each for run in cover for each in (run._replace(part="smaller"), run._replace(label=None)))
    barriers = (Run("barrier", None, *layout, 0, 0) for layout in dict.fromkeys(run[2:4] for run in cover))
    known = {run[:4] for run in cover}
    return {
        "The largest size of each collective and layout": [run._replace(part="largest") for run in cover],
        "Their other sizes, and a plain run": [*both, *barriers],
        "Algorithms that tell further costs apart": [run for run in further if run[:4] not in known],
    }


def _runs(benchmarks: tuple[_Benchmark, ...], library: Library, layouts: dict[str, tuple[int, int]]) -> Iterator[Run]:
    for layout, collective, stems, buffer, least in benchmarks:
        if layout in layouts:
            nodes, ranks_per_node = layouts[layout]
            block = buffer // (1 if collective in BUFFER_SIZED else nodes * ranks_per_node)
            labels = (Label(f"{library.name}.{stem}") for stem in stems.split())
            label = next(label for label in labels if label.stem in library.algorithms[collective])
            yield Run(collective, label, nodes, ranks_per_node, least, max(1 << block.bit_length() >> 1, 2 * least))
