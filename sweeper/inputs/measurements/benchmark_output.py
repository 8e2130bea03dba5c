"""The measurements in the output of the OSU Micro-Benchmarks and the Intel MPI Benchmarks."""

from collections.abc import Callable, Sequence

import numpy as np

from simcore.algorithms.call import Call, Named
from simcore.algorithms.registry import COLLECTIVES, REDUCTIONS
from simcore.errors import InputError
from simcore.schedule import world
from sweeper.inputs.measurements.benchmark_tables import MARK, Launch, Row, Table, find_tables
from sweeper.inputs.measurements.records import Measured, Measurements, Skipped, canonical_label, sample

DEFAULT_ALGORITHM = "openmpi.default"
PLAIN_RUNS = ("openmpi.han", "mpich.ch4")
_UNLABELLED = (
    f"{DEFAULT_ALGORITHM}, the flat decision; give `algorithm='openmpi.han'` for a plain run of Open MPI 5.0, "
    "`algorithm='mpich.ch4'` for one of MPICH, or the algorithm that was forced"
)
BUFFER_SIZED = ("allreduce", "bcast", "reduce")  # The size of the others is one block.
SPLIT_BY_BENCHMARK = ("reduce_scatter", "reduce_scatter_block")  # OSU's size is the whole vector, and ours a block.

_BENCHMARKS = {
    "latency": "pingpong",
    "bandwidth": "stream",
    "uniband": "stream",
    "broadcast": "bcast",
    "all-to-all personalized exchange": "alltoall",
    "all-to-allv personalized exchange": "alltoallv",
} | {name: name for name in (*COLLECTIVES, "pingpong")}
_UNTITLED = {"latency(us)": "pingpong", "bandwidth(mb/s)": "stream"}  # by the column after the size
_SLOWEST_RANK = ("maxlatency(us)", "t_max[usec]")
_TIMES = (*_SLOWEST_RANK, "avglatency(us)", "latency(us)", "t[usec]")  # in order of preference
_RATES = ("bandwidth(mb/s)", "msg/sec")
_ELEMENT_BYTES = {"char": 1, "byte": 1, "int": 4, "float": 4, "double": 8}

AddRow = Callable[[Row], None]


def read_benchmark_output(
    lines: Sequence[str], found: Measurements, skipped: Skipped, launch: Launch, within_node: bool
) -> list[str]:
    """Adds each row to `found` or `skipped`, and returns what it assumed. A mark overrides the last two arguments."""
    notes = []
    for table in find_tables(lines, skipped):
        ran = table.mark or launch
        one_node = table.mark.nodes == 1 if table.mark and table.mark.nodes else within_node
        try:
            benchmark = _benchmark(table)
            if benchmark in COLLECTIVES:
                add_row = _collective_reader(found, table, benchmark, ran, one_node)
                if ran.algorithm is None:
                    notes.append(_UNLABELLED)
                if table.ranks is None and ran.ranks_per_node is None:
                    notes.append("one rank per node; if not, give `ranks_per_node=`")
            else:
                add_row = _pair_reader(found, table, benchmark, ran, one_node)
        except InputError as error:
            skipped.tables[str(error)].append((table.line, table.title or "untitled", len(table.rows)))
            continue
        for line, row in table.rows:
            try:
                add_row(row)
            except InputError as error:
                skipped.lines[str(error)].append(line)
    return list(dict.fromkeys(notes))


def _benchmark(table: Table) -> str:
    """A collective, `pingpong` or `stream`. A table that times anything else is an error."""
    if table.gpu:
        raise InputError("these are GPU buffers, and the model is of host memory; run the benchmark without them")
    if table.title:
        if not (benchmark := _BENCHMARKS.get(table.name.removesuffix(" latency"))):
            raise InputError("the benchmark is not one that the fit uses")
    elif not (benchmark := _UNTITLED.get("".join(table.columns[1:2]))):
        raise InputError("no title says which benchmark this is; keep the line `# OSU MPI ... Test` above the table")
    if "transmitsize" in table.columns:
        raise InputError("it times derived datatypes; run the benchmark without -D")
    if benchmark in REDUCTIONS and _element_bytes(table, benchmark) == 1:
        raise InputError(
            f"it reduces MPI_{table.datatype.upper()}, which takes up to several times as long as numbers do; "
            "run OSU with -T mpi_float"
        )
    if not table.rows:
        raise InputError("it has no rows; check the benchmark's sizes and its messages")
    return benchmark


def _element_bytes(table: Table, benchmark: str) -> int:
    if benchmark in REDUCTIONS:
        return _ELEMENT_BYTES.get(table.datatype, 4)
    return _ELEMENT_BYTES.get(table.datatype, 1) if table.imb_year is None else 1  # IMB names only that of reductions.


def _size(row: Row) -> int:
    return int(row.get("size", row.get("bytes", 0)))


def _column(table: Table, names: Sequence[str]) -> str:
    if (name := next((name for name in names if name in table.columns), None)) is None:
        raise InputError(f"it has no column such as {names[-1]}")
    return name


def _imb_ranks_per_node(table: Table, ranks: int, launch: Launch) -> int:
    """The ranks per node of IMB's whole job. Only the job's first ranks may have run this benchmark."""
    if launch.ranks_per_node:
        return launch.ranks_per_node
    if launch.nodes:
        return -(-(ranks + table.waiting_ranks) // launch.nodes)
    raise InputError("IMB's output does not say how many ranks shared a node; give `ranks_per_node=`")


def _pair_reader(found: Measurements, table: Table, benchmark: str, launch: Launch, within_node: bool) -> AddRow:
    if table.ranks not in (None, 2):
        raise InputError("the fit uses this benchmark only with 2 processes")
    if table.waiting_ranks and not within_node:
        within_node = _imb_ranks_per_node(table, 2, launch) > 1
    if benchmark == "pingpong":
        samples, column = found.within_node if within_node else found.between_nodes, _column(table, _TIMES)
        return lambda row: samples.append(sample(_size(row), row[column] / 1e6))
    if within_node:
        raise InputError("it ran within a node, whose bandwidth is taken from ping-pong")
    column = _column(table, _RATES)

    def add_row(row: Row) -> None:
        # IMB's Mbytes are 2^20 bytes in old releases and 10^6 in new ones, so its message rate is the safer column.
        messages = row[column] if column == "msg/sec" else row[column] * 1e6 / max(_size(row), 1)
        found.streamed.append(sample(_size(row), 1 / messages if messages else 0))

    return add_row


def _layout(table: Table, launch: Launch, within_node: bool) -> tuple[int, int]:
    if table.ranks:
        per_node = table.ranks if within_node else min(_imb_ranks_per_node(table, table.ranks, launch), table.ranks)
        if table.ranks % per_node:
            raise InputError(f"{table.ranks} processes do not fill nodes of {per_node} ranks")
        return table.ranks // per_node, per_node
    if within_node and launch.ranks_per_node:
        return 1, launch.ranks_per_node
    if within_node or launch.nodes is None:
        raise InputError(
            "OSU's output does not name the rank count or the algorithm; give `nodes=`, `ranks_per_node=` and "
            f"`algorithm=`, or put `{MARK} nodes=8 ranks_per_node=1 algorithm=openmpi.ring` above the table"
        )
    return launch.nodes, launch.ranks_per_node or 1


def _label(collective: str, given: str, nodes: int, ranks_per_node: int) -> str:
    """A plain run leaves some collectives and layouts to the flat default."""
    if (name := given.strip().lower()) not in PLAIN_RUNS:
        return canonical_label(collective, given)
    comm, _ = world(np.arange(min(nodes, 2)).repeat(min(ranks_per_node, 2)))  # Larger jobs are taken alike.
    selector = Named(name)
    return selector(collective, comm, Call(collective, 1, 1, selector))[0].name


def _collective_reader(found: Measurements, table: Table, collective: str, launch: Launch, within_node: bool) -> AddRow:
    nodes, per_node = _layout(table, launch, within_node)
    label = _label(collective, launch.algorithm or DEFAULT_ALGORITHM, nodes, per_node)
    column, element_bytes = _column(table, _TIMES), _element_bytes(table, collective)
    # From its 2019 release, IMB's size for Reduce_scatter is one block.
    whole_vector = collective in SPLIT_BY_BENCHMARK and (table.imb_year is None or 0 < table.imb_year < 2019)
    cell, mean = (collective, label, nodes, per_node), column not in _SLOWEST_RANK

    def add_row(row: Row) -> None:
        size = _size(row) // element_bytes // (nodes * per_node) * element_bytes if whole_vector else _size(row)
        if not size and collective != "barrier":
            raise InputError("a collective of empty blocks times only the library's shortcut")
        # The element size is recorded only where it can change the schedule, so that other rows suit any sweep.
        few = collective in BUFFER_SIZED and size < 8 * nodes * per_node
        recorded = element_bytes if few or size % 8 else None
        seconds, unmarked = row[column] / 1e6, table.mark is None
        found.collectives.append(Measured(*cell, size, seconds, recorded, mean, launch.placement, unmarked))

    return add_row
