"""A shell script of the OSU runs that tell a fit the most, and that settle a table's close calls."""

import logging
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from simcore.algorithms.registry import REDUCTIONS
from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs.files import read_file
from sweeper.inputs.json_file import decode, parse_json
from sweeper.inputs.measurements.benchmark_output import BUFFER_SIZED, SPLIT_BY_BENCHMARK
from sweeper.inputs.measurements.benchmark_tables import MARK
from sweeper.inputs.wording import count
from sweeper.libraries.registry import LIBRARIES
from sweeper.libraries.table import Table
from sweeper.libraries.table_file import read_table
from sweeper.results.reader import Result
from sweeper.selection.curves import curves_of
from sweeper.selection.selection import CloseCall
from sweeper.selection.tables import selections

log = logging.getLogger(__name__)

MIB = 1 << 20
_MOST_CALLS = 10
_OSU_MEMORY = 512 * MIB  # Above this it needs -M.
_NOT_IN_OSU = ("scan", "exscan")
_FLOAT_BYTES = 4


class Benchmark(NamedTuple):
    shows: str
    collective: str
    stems: str  # It runs the first of these algorithms that the library has.
    most: int  # bytes in a rank's whole buffer
    least: int = 8
    full_nodes: bool = False


_BENCHMARKS = (
    Benchmark("overheads", "gather", "basic_linear binomial", MIB),
    Benchmark("overheads", "scatter", "linear_nb binomial", MIB),
    Benchmark("shared links", "bcast", "binomial", 4 * MIB),
    Benchmark("taper", "alltoall", "pairwise", 16 * MIB),
    Benchmark("copies", "alltoall", "modified_bruck brucks", 4 * MIB),
    Benchmark("exchanges", "allgather", "brucks recursive_doubling", 16 * MIB),
    Benchmark("reductions", "allreduce", "recursive_doubling", 4 * MIB),
    Benchmark("large buffers", "allreduce", "reduce_scatter_allgather ring", 64 * MIB, 4 * MIB),
    Benchmark("page faults", "reduce", "rabenseifner reduce_scatter_gather", 64 * MIB, MIB),
    Benchmark("memory bandwidth", "allgather", "ring", 16 * MIB, full_nodes=True),
    Benchmark("memory bandwidth", "allreduce", "recursive_doubling", 4 * MIB, full_nodes=True),
)
_OPENING = """\
#!/bin/sh
# Run this on {nodes} nodes, with the OSU Micro-Benchmarks on PATH:
#   sh plan.sh > measured.txt
#   collsweep calibrate measured.txt --out fitted.yaml

launch() {{
    nodes=$1 per_node=$2
    shift 2
    {launcher}
}}

# OSU's output names neither the layout nor the algorithm, so a line above it does.
run() {{
    nodes=$1 per_node=$2
    echo "{mark} nodes=$nodes ranks_per_node=$per_node algorithm=$3"
    shift 3
    launch "$nodes" "$per_node" "$@"
}}

# Some releases lack a benchmark.
have() {{
    command -v "$1" > /dev/null || {{ echo "This release of OSU has no $1, so its run is left out." >&2; false; }}
}}

# OSU 7.1 to 7.4 reduce characters unless told otherwise. Earlier releases reduce floats, and refuse the option.
floats="-T mpi_float"
launch 2 1 osu_allreduce $floats -m 8:8 -i 1 > /dev/null 2>&1 || floats=

# Latency, bandwidth and protocol switches, between nodes and within one
run 2 1 {library}.default osu_latency -i 200
run 2 1 {library}.default osu_bw
run 1 2 {library}.default osu_latency -i 200
"""


def script(library: str, nodes: int, ranks_per_node: int, calls: Sequence[CloseCall] = ()) -> str:
    lines, shows = [], ""
    for benchmark in _BENCHMARKS:
        if benchmark.shows != shows:
            lines.append(f"# {(shows := benchmark.shows).capitalize()}")
        layout = (2, ranks_per_node) if benchmark.full_nodes else (nodes, 1)
        blocks = 1 if benchmark.collective in BUFFER_SIZED else layout[0] * layout[1]
        sizes = benchmark.least, max(benchmark.most // blocks, benchmark.least)
        stem = next(filter(LIBRARIES[library].algorithms[benchmark.collective].get, benchmark.stems.split()))
        lines.append(_run(benchmark.collective, f"{library}.{stem}", *layout, sizes))
    if calls:
        lines.append("\n# The table's close calls. `collsweep select DIR --measured measured.txt` lets them decide.")
        lines += dict.fromkeys(line for call in calls for line in _runs(call))
    most = max([nodes, *(call.nodes for call in calls)])
    opening = _OPENING.format(nodes=most, mark=MARK, launcher=LIBRARIES[library].launcher, library=library)
    return "\n".join([opening, *lines, ""])


def close_calls(source: Result | Path, nodes: int, ranks_per_node: int) -> list[CloseCall]:
    """The close calls of a result or of a table's file. For a table without timings, they are where rules meet."""
    if isinstance(source, Result):
        calls = [call for selection in selections(curves_of(source)) for call in selection.close_calls()]
        return sorted(calls, key=lambda call: abs(call.margin))
    table = read_table(source)
    with suppress(InputError, KeyError, TypeError):  # Only the JSON of a derived table lists them.
        return [CloseCall(**call) for call in parse_json(decode(read_file(source)))["derived"]["close_calls"]]
    return list(_boundaries(table, nodes, ranks_per_node))


def worth_running(calls: Sequence[CloseCall], library: str, most_nodes: int | None) -> list[CloseCall]:
    """The first few that can be run, with each pair of algorithms once before any pair comes again."""
    turns: dict[tuple[str, frozenset[str]], int] = {}
    ranked: list[tuple[int, int, CloseCall]] = []
    for call in calls:
        same_library = Label(call.chosen).family == Label(call.rival).family == library
        if same_library and call.nodes <= (most_nodes or call.nodes) and call.collective not in _NOT_IN_OSU:
            with suppress(InputError):  # The library cannot be told to use one of the two.
                _runs(call)
                rivals = call.collective, frozenset((call.chosen, call.rival))
                turns[rivals] = turns.get(rivals, 0) + 1
                ranked.append((turns[rivals], len(ranked), call))
    chosen = [call for *_, call in sorted(ranked)[:_MOST_CALLS]]
    log.info("The table has %s; the script runs %d.", count(len(calls), "close call"), len(chosen))
    return sorted(chosen)


def _boundaries(table: Table, nodes: int, ranks_per_node: int) -> Iterator[CloseCall]:
    for collective in table.rules:
        for below, size in pairwise(8 << power for power in range(24)):
            rival, chosen = (table.label(collective, nodes * ranks_per_node, at) for at in (below, size))
            if rival != chosen:
                yield CloseCall(collective, nodes, ranks_per_node, size, chosen, rival, 0.0)


def _runs(call: CloseCall) -> list[str]:
    layout = call.nodes, call.ranks_per_node
    return [_run(call.collective, label, *layout, (call.size, call.size)) for label in (call.chosen, call.rival)]


def _run(collective: str, label: str, nodes: int, ranks_per_node: int, sizes: tuple[int, int]) -> str:
    forcing = LIBRARIES[Label(label).family].forcing(collective, Label(label))
    ranks = nodes * ranks_per_node
    least, most = (size * (ranks if collective in SPLIT_BY_BENCHMARK else 1) for size in sizes)
    if collective in REDUCTIONS:
        least = max(least, _FLOAT_BYTES)
    # OSU 5.3 rounds the least size up to a power of two. Later releases start at it, and double it past this limit.
    most = max(most, 1 << (least - 1).bit_length())
    buffer = most * (1 if collective in (*BUFFER_SIZED, *SPLIT_BY_BENCHMARK) else ranks)
    options = ["-f", "-x", "2", "-i", str(5 if buffer > 16 * MIB else 50)]
    if collective != "barrier":
        options += ["-m", f"{least}:{most}"]
    if buffer > _OSU_MEMORY:
        options += ["-M", str(buffer)]
    command = shlex.join(["run", str(nodes), str(ranks_per_node), label, *forcing, f"osu_{collective}", *options])
    if collective in REDUCTIONS:
        command += " $floats"
    return f"if have osu_{collective}; then {command}; fi" if collective == "reduce_scatter_block" else command
