"""Times topology files, profiles and comparisons on a small and a large input, and the cost of the recorder.

A command is timed as a whole process, in CPU seconds with its workers. The recorder's rows need both MPI libraries.
"""

import json
import os
import random
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.process import COLLSWEEP, run
from simcore.errors import InputError
from sweeper.libraries.registry import WITH_FILES
from sweeper.verification.installation import find_installation


class Size(NamedTuple):
    pods: int  # of 20 leaves with up to 20 hosts each
    job: tuple[int, int]  # nodes, and ranks on each
    sizes: int  # of each collective and communicator
    designs: dict[str, Any]


SIZES = {
    "small": Size(1, (4, 4), 1, {"platforms": ["fat-tree", "torus"]}),
    "large": Size(
        26,
        (32, 64),
        4,
        {
            "platforms": ["fat-tree", "dragonfly", "torus"],
            "settings": {"bandwidth": ["100Gbps", "400Gbps"], "latency": ["150ns", "600ns"]},
        },
    ),
}
_CALLS = (100_000, 10_000_000)


def write_topologies(folder: Path, pods: int) -> int:
    """One tree of three levels with unequal leaves, in both formats. Returns its hosts."""
    rng, cables, lines, hosts = random.Random(0), [], [], 0
    for pod in range(pods):
        for leaf in range(20 * pod, 20 * pod + 20):
            first, hosts = hosts, hosts + rng.choice([17, 20, 20, 20])
            lines.append(f"SwitchName=l{leaf} Nodes=cn[{first:05}-{hosts - 1:05}]")
            cables += [(f"H-cn{host:05}", f"S-l{leaf}") for host in range(first, hosts)]
            cables += [(f"S-l{leaf}", f"S-s{10 * pod + spine // 2}") for spine in range(20)]
        for spine in range(10):
            lines.append(f"SwitchName=s{10 * pod + spine} Switches=l[{20 * pod}-{20 * pod + 19}]")
            cables += [(f"S-s{10 * pod + spine}", f"S-c{20 * spine + core}") for core in range(20) if pods > 1]
    lines.append(f"SwitchName=core Switches=s[0-{10 * pods - 1}]")
    ports: dict[str, list[str]] = {}
    for ends in cables:
        numbers = [len(ports.setdefault(end, [])) + 1 for end in ends]
        for near, far in ((0, 1), (1, 0)):
            ports[ends[near]].append(
                f'[{numbers[near]}]\t"{ends[far]}"[{numbers[far]}]\t# "{ends[far][2:]}" lid 1 4xHDR'
            )
    records = (
        "\n".join([f'{"Ca" if name[0] == "H" else "Switch"}\t{len(own)} "{name}"\t# "{name[2:]}"', *own])
        for name, own in ports.items()
    )
    for name, text in {"topology.conf": "\n".join(lines), "ibnetdiscover.txt": "\n\n".join(records)}.items():
        (folder / name).write_text(text)
        keys = {"defaults": ["fat-tree", name], "bandwidth": "200Gbps", "latency": "300ns"}
        (folder / f"{name}.yaml").write_text(json.dumps(keys))
    return hosts


def write_profile(path: Path, nodes: int, per_node: int, sizes: int) -> int:
    """Calls on the job, on its nodes and on one rank of each. Returns their kinds."""
    rng, job = random.Random(0), nodes * per_node
    kinds = [(name, job, nodes) for name in ("allreduce", "bcast")]
    kinds += [(name, *layout) for name in ("alltoall", "allgather") for layout in ((per_node, 1), (nodes, nodes))]
    rows = [
        (*kind, 8 * int(2 ** rng.uniform(0, 14)), 1000, 0.1, job, job, nodes) for kind in kinds for _ in range(sizes)
    ]
    header = "collective,ranks,nodes,size,calls,seconds,callers,job_ranks,job_nodes"
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return len(rows)


def steps(size: Size, folder: Path) -> Iterator[tuple[str, str, str]]:
    """A title, the input and the command."""
    hosts, (nodes, per_node) = write_topologies(folder, size.pods), size.job
    for name in ("topology.conf", "ibnetdiscover.txt"):
        yield (
            f"`platform --route`, `{name}`",
            f"{hosts:,} hosts",
            f"platform {name}.yaml --route cn00000 cn{hosts - 1:05}",
        )
    listed = ",".join(f"{host:05}" for host in sorted(random.Random(0).sample(range(hosts), nodes)))
    sweep = f"run platforms=ibnetdiscover.txt.yaml placement=cn[{listed}] ranks_per_node={per_node} cluster=serial"
    yield "`run` on a node list of it", f"{nodes} x {per_node} ranks", sweep
    kinds = f"{write_profile(folder / 'calls.csv', nodes, per_node, size.sizes)} kinds, {nodes} x {per_node} ranks"
    yield "`run` of a profile", kinds, "run name=app platforms=fat-tree workloads=calls.csv cluster=serial"
    promises = "--commutative --uniform-types"
    yield "`select` for it, both promises", kinds, f"select outputs/app {promises} --format openmpi --out rules.txt"
    yield "`diff` of two profiles", kinds, "diff calls.csv calls.csv"
    (folder / "designs.yaml").write_text(json.dumps(size.designs | {"workloads": ["calls.csv"], "cluster": "serial"}))
    designs = len(size.designs["platforms"]) * 2 ** len(size.designs.get("settings", ()))
    yield "`run` of it on several designs", f"{designs} designs", "run designs.yaml"
    yield "`compare` of those", f"{designs} designs", f"compare outputs/designs {promises}"
    yield "`compare` again, from the cache", f"{designs} designs", f"compare outputs/designs {promises}"
    yield "`plot --x platform`", f"{designs} designs", "plot outputs/designs --x platform"


def recorder_rows(folder: Path) -> Iterator[str]:
    os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    os.environ |= {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_btl": "self,vader", "UCX_TLS": "self,sysv,posix"}
    for library in WITH_FILES.values():
        try:
            found = find_installation(library)
        except InputError:
            continue
        found.build([Path(__file__).with_name("loop.c")], folder / "loop")
        for calls in _CALLS:
            job = [found.launcher, "-n", 2, "--bind-to", "core", "./loop", calls]
            said = run(*COLLSWEEP, "profile", "--", *job, folder=folder).output
            plain, recorded, memory = map(float, re.findall(r"loop: (.*)", said)[0].split())
            cost = f"{recorded - plain:.0f} ns, {100 * (recorded / plain - 1):.1f} %"
            yield f"| {library.title} | {calls:,} | {plain:.0f} ns | {cost} | {memory / 1024:.1f} MiB |"


def main() -> None:
    rows: dict[str, list[str]] = {}
    for size in SIZES.values():
        with tempfile.TemporaryDirectory() as scratch:
            for title, given, line in steps(size, folder := Path(scratch)):
                rows.setdefault(title, []).extend(
                    [given, f"{run(*COLLSWEEP, *line.split(), folder=folder).seconds:.1f} s"]
                )
    print("| Command | Small input | Time | Large input | Time |\n|---|---|--:|---|--:|")
    print(*(f"| {title} | {' | '.join(cells)} |" for title, cells in rows.items()), sep="\n")
    print("\n| Library | Calls | A plain call | The recorder adds | A rank's memory |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        print(*recorder_rows(Path(scratch)), sep="\n")


if __name__ == "__main__":
    main()
