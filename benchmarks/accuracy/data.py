"""The published measurements, in the form that `collsweep calibrate` reads."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from sweeper.inputs.measurements.benchmark_tables import Launch
from sweeper.inputs.measurements.files import read_files
from sweeper.inputs.measurements.records import Measured
from sweeper.libraries.openmpi.algorithms import names

COLUMNS = ["collective", "algorithm", "nodes", "ranks_per_node", "size", "seconds", "element_bytes", "over_ranks"]
SERIES = COLUMNS[:4]
CALL = ["collective", "nodes", "ranks_per_node", "size"]
CELL = ["run", *CALL]
FULL_NODES = ("orfeo-epyc", "cscs-amd-openmpi", "cscs-amd-mpich", "cscs-grace-openmpi", "cscs-grace-mpich")
# In these jobs, forcing an algorithm had no effect, as the data's own notes say.
_UNFORCED_LUMI_JOBS = ("20250316T145859", "20250316T153444", "20250407T161421", "20250407T162251")


def marenostrum(folder: Path) -> pd.DataFrame:
    rows = _pico(folder / "pico/marenostrum5.csv.gz")
    return rows.assign(algorithm=_openmpi_labels(rows.collective, rows.selector.astype(float)))


def lumi(folder: Path) -> pd.DataFrame:
    """`nb` hands over to a non-blocking collective. It can be the best measured, but it has no label to simulate."""
    rows = _pico(folder / "pico/lumi.csv.gz")
    rows = rows[~(rows.run.isin(_UNFORCED_LUMI_JOBS) & (rows.collective == "allreduce"))]
    return rows.assign(algorithm=("mpich." + rows.selector.replace("auto", "default")).where(rows.selector != "nb"))


def cloudlab(folder: Path, name: str) -> pd.DataFrame:
    rows = pd.read_csv(folder / "cloudlab-ethernet" / name)
    return rows.assign(
        run="",
        algorithm=_openmpi_labels(rows.collective, rows.algorithm_id),
        ranks_per_node=rows.ppn,
        size=rows.bytes,
        seconds=rows.seconds if "seconds" in rows else rows.max_us / 1e6,
        element_bytes=rows.collective.map({"allreduce": 4, "bcast": 1}),
        over_ranks="max",
    )


def full_nodes(folder: Path, name: str) -> pd.DataFrame:
    """The data's notes say which times are means, and that ORFEO's default bcast on two nodes is not plausible."""
    rows = pd.read_csv(folder / "full-nodes" / f"{name}.csv").assign(run="")
    if name.startswith("cscs"):
        return rows.assign(over_ranks=rows.collective.map(lambda name: "mean" if name == "allreduce" else "max"))
    implausible = (rows.nodes == 2) & (rows.collective == "bcast") & (rows.algorithm == "openmpi.default")
    return rows[~implausible].assign(over_ranks="mean", element_bytes=1)


def _pico(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path).query("kind != 'external'")
    rows = rows.assign(ranks_per_node=rows.ppn, size=rows.block_bytes, seconds=rows.median_us / 1e6)
    return rows.assign(element_bytes=4, over_ranks="max")


def _openmpi_labels(collectives: pd.Series, numbers: pd.Series) -> list[str]:
    return [str(names(collective)[int(number)]) for collective, number in zip(collectives, numbers, strict=True)]


def pingpong(folder: Path, machine: str) -> pd.DataFrame:
    rows = pd.read_csv(folder / f"simgrid-calibration/{machine}-pingpong.csv.gz")
    return rows[["bytes", "send_us", "recv_us"]].rename(columns={"bytes": "size"})


def stackhpc(network: Path) -> pd.DataFrame:
    """`algorithm` is what Open MPI chose before 4.1, when these ran."""
    paths = [network / f"osu_{name}.txt" for name in ("allgather", "allreduce", "alltoall")]
    rows = read_files(paths, launch=Launch(2, 32, "openmpi.default")).collectives
    return pd.DataFrame(
        {
            **asdict(row),
            "algorithm": f"openmpi.{_choice_before_4_1(row)}",
            "element_bytes": 4 if "reduce" in row.collective else 1,
            "over_ranks": "mean",
        }
        for row in rows
    )


def _choice_before_4_1(row: Measured) -> str:
    """For 64 ranks and up to 1 MiB, from coll_tuned_decision_fixed.c of Open MPI 3.1 and 4.0."""
    if row.collective == "allreduce":
        return "recursive_doubling" if row.size < 10_000 else "ring"
    if row.collective == "allgather":
        return "recursive_doubling" if row.size * row.ranks < 50_000 else "neighbor"
    return "modified_bruck" if row.size < 200 else "linear" if row.size < 3000 else "pairwise"
