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
from sweeper.libraries.library import Library
from sweeper.libraries.registry import LIBRARIES
from sweeper.libraries.table import Table
from sweeper.libraries.table_file import read_table
from sweeper.selection.selection import CloseCall, Selection

log = logging.getLogger(__name__)

KIB, MIB = 1 << 10, 1 << 20
_MOST_CALLS = 10
_OSU_MEMORY = 512 * MIB  # Above this it needs -M.
_NOT_IN_OSU = ("scan", "exscan")
_FLOAT_BYTES = 4


class Benchmark(NamedTuple):
    shows: str
    collective: str
    stems: str  # It runs the first of these algorithms that the library has; without any, what a plain run does.
    most: int  # bytes in a rank's whole buffer
    least: int = 8
    full_nodes: bool = False


_BENCHMARKS = (
    Benchmark("overheads", "gather", "basic_linear binomial", MIB),
    Benchmark("overheads", "scatter", "linear_nb binomial", MIB),
    Benchmark("shared links", "bcast", "binomial", 4 * MIB),
    Benchmark("order of messages", "bcast", "pipeline(segment=8192) pipelined_tree", MIB, 16 * KIB),
    Benchmark("order of messages", "bcast", "scatter_allgather_ring scatter_ring_allgather", 4 * MIB, 16 * KIB),
    Benchmark("traffic both ways", "allgather", "ring", 16 * MIB, KIB),
    Benchmark("taper", "alltoall", "pairwise", 16 * MIB),
    Benchmark("copies", "alltoall", "modified_bruck brucks", 4 * MIB),
    Benchmark("exchanges", "allgather", "brucks recursive_doubling", 16 * MIB),
    Benchmark("reductions", "allreduce", "recursive_doubling", 4 * MIB),
    Benchmark("large buffers", "allreduce", "reduce_scatter_allgather ring", 64 * MIB, 4 * MIB),
    Benchmark("page faults", "reduce", "rabenseifner reduce_scatter_gather", 64 * MIB, MIB),
    Benchmark("memory bandwidth", "allgather", "ring", 16 * MIB, full_nodes=True),
    Benchmark("memory bandwidth", "allreduce", "recursive_doubling", 4 * MIB, full_nodes=True),
    Benchmark("a plain run on full nodes", "allreduce", "", 4 * MIB, KIB, full_nodes=True),
    Benchmark("a plain run on full nodes", "bcast", "", 4 * MIB, KIB, full_nodes=True),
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

# Slow links get smaller buffers and fewer iterations. The rate is in bytes a millisecond.
rate=$(launch 2 1 osu_bcast -f -x 1 -i 3 -m 262144:262144 |
    awk '$1 == 262144 && $4 > 0 {{ printf "%.0f", $1 * 1000 / $4 }}')
rate=${{rate:-1000000}}
limit=$((200 * rate)) pingpong="-i 200" stream=
if [ $limit -lt 4194304 ]; then
    pingpong="-x 2 -i 10" stream="-x 1 -i 2"
    # OSU 5.3 refuses -m here.
    if launch 2 1 osu_latency -m 8:8 -i 1 > /dev/null 2>&1; then
        pingpong="$pingpong -m 8:$limit" stream="$stream -m 8:131072"
    fi
fi

# As many iterations as move a buffer of $1 bytes for a second, from 3 to 50.
iterations() {{
    count=$((1000 * rate / $1))
    echo "-x 2 -i $((count < 3 ? 3 : count > 50 ? 50 : count))"
}}

# The sizes from $1 to $2, halved until a buffer of $3 such blocks is within the limit.
sizes() {{
    least=$1 most=$2
    while [ $((most * $3)) -gt $limit ] && [ $most -gt 8 ]; do most=$((most / 2)); done
    [ $most = $2 ] || while [ $((16 * least)) -gt $most ] && [ $least -gt 8 ]; do least=$((least / 2)); done
    echo "$(iterations $((most * $3))) -m $least:$most"
}}

# What a plain run is depends on the release.
{plain}

# Latency, bandwidth and protocol switches
run 2 1 {library}.default osu_latency $pingpong
run 2 1 {library}.default osu_bw $stream"""


def script(library: str, nodes: int, ranks_per_node: int, calls: Sequence[CloseCall] = ()) -> str:
    # On nodes of one slot, Open MPI puts a second rank on the next node without a word.
    known, shows, shares = LIBRARIES[library], "", ranks_per_node > 1
    lines = [f"run 1 2 {library}.default osu_latency -i 200"] if shares else []
    for benchmark in (benchmark for benchmark in _BENCHMARKS if shares or not benchmark.full_nodes):
        if benchmark.shows != shows:
            lines.append(f"# {(shows := benchmark.shows).capitalize()}")
        layout = (2, ranks_per_node) if benchmark.full_nodes else (nodes, 1)
        blocks = 1 if benchmark.collective in BUFFER_SIZED else layout[0] * layout[1]
        most = max(_power_of_two(benchmark.most // blocks + 1) // 2, benchmark.least)
        sizes = f"$(sizes {benchmark.least} {most} {blocks})"
        labels = (Label(f"{library}.{stem}") for stem in benchmark.stems.split())
        label = next((label for label in labels if label.stem in known.algorithms[benchmark.collective]), None)
        lines.append(_run(benchmark.collective, label, *layout, sizes))
    if calls:
        lines.append("\n# The table's close calls. `collsweep select DIR --measured measured.txt` lets them decide.")
        lines += dict.fromkeys(line for call in calls for line in _runs(call))
    most = max([nodes, *(call.nodes for call in calls)])
    opening = _OPENING.format(nodes=most, mark=MARK, launcher=known.launcher, library=library, plain=_plain(known))
    return "\n".join([opening, *lines, ""])


def _plain(library: Library) -> str:
    """Shell lines that set `plain` to the label of a plain run on full nodes."""
    oldest, *later = sorted(library.releases(None))
    lines = [f"plain={library.plain(oldest) or library.default}"]
    if later:
        first_number = r"sed -n 's/^[^0-9]*\([0-9]*\)\.[0-9].*/\1/p' | head -n 1"
        lines.append(f"release=$({library.launcher.split()[0]} --version | {first_number})")
    for release in later:
        lines.append(f'[ "${{release:-0}}" -lt {release[0]} ] || plain={library.plain(release) or library.default}')
    return "\n".join(lines)


def close_calls(source: Sequence[Selection] | Path, nodes: int, ranks_per_node: int) -> list[CloseCall]:
    """The close calls of derived tables or of a table's file. Without timings, they are where rules meet."""
    if not isinstance(source, Path):
        calls = [call for selection in source for call in selection.close_calls()]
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
    ranks = call.nodes * call.ranks_per_node
    size = call.size * (ranks if call.collective in SPLIT_BY_BENCHMARK else 1)
    size = max(size, _FLOAT_BYTES if call.collective in REDUCTIONS else 0)
    # OSU 5.3 rounds the least size up to a power of two. Later releases start at it, and double it past this limit.
    most = _power_of_two(size)
    buffer = most * (1 if call.collective in (*BUFFER_SIZED, *SPLIT_BY_BENCHMARK) else ranks)
    options = f"$(iterations {buffer})"
    if call.collective != "barrier":
        options += f" -m {size}:{most}"
    if buffer > _OSU_MEMORY:
        options += f" -M {buffer}"
    layout = call.nodes, call.ranks_per_node
    # In a table, the default stands for a plain run.
    labels = (None if Label(label).is_default else Label(label) for label in (call.chosen, call.rival))
    return [_run(call.collective, label, *layout, options) for label in labels]


def _power_of_two(size: int) -> int:
    """The least that is no smaller."""
    return 1 << (size - 1).bit_length()


def _run(collective: str, label: Label | None, nodes: int, ranks_per_node: int, options: str) -> str:
    """Without a label, it is a plain run."""
    algorithm = shlex.join([label, *LIBRARIES[label.family].forcing(collective, label)]) if label else '"$plain"'
    command = f"run {nodes} {ranks_per_node} {algorithm} osu_{collective} -f {options}"
    if collective in REDUCTIONS:
        command += " $floats"
    return f"if have osu_{collective}; then {command}; fi" if collective == "reduce_scatter_block" else command
