"""What fast mode costs: its error against SimGrid's recorded times, and the regret of choosing by it."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.sweeps import sweep
from simcore.status import Status
from tests.simcore.algorithms.recorded import RECORDED, simulate

EXPERIMENT = {
    "platforms": ["fat-tree", "ethernet", "dragonfly", "torus"],
    "collectives": ["allgather", "allreduce", "alltoall", "bcast", "reduce", "reduce_scatter"],
    "algorithms": ["openmpi.*"],
    "parameters": {"segment": [0, "64KiB"]},
    "nodes": [8, 12, 40],
    "ranks_per_node": [1, 4, 1],
    "together": [["nodes", "ranks_per_node"]],
    "sizes": [8 * 4**power for power in range(10)],
}


def against_simgrid(accuracy: str) -> str:
    """As in the tests, an error counts beyond ten times what SimGrid's own answer moves with its rounding."""
    errors = []
    for (collective, algorithm), calls in RECORDED.items():
        for call, rows in calls.items():
            sizes, seconds, spread = map(np.array, zip(*rows, strict=True))
            times = simulate(collective, algorithm, call, sizes.tolist(), accuracy)
            errors.append((abs(times / seconds - 1) - 10 * spread).clip(0))
    return _spread(np.concatenate(errors))


def against_exact(scratch: Path) -> tuple[str, str]:
    fast, exact = (sweep(scratch / mode, EXPERIMENT | {"accuracy": mode}).result.tree for mode in ("fast", "exact"))
    errors, regrets = [], []
    for collective in exact.children:
        rough, true = (
            tree[collective]["time"].where(tree[collective]["status"] == Status.DONE) for tree in (fast, exact)
        )
        chosen = true.isel(algorithm=rough.fillna(np.inf).argmin("algorithm"))
        errors.append(abs(rough / true - 1).values.ravel())
        regrets.append((chosen / true.min("algorithm") - 1).values.ravel())
    error, regret = (values[~np.isnan(values)] for values in map(np.concatenate, (errors, regrets)))
    return _spread(error), f"{regret.mean():.3%} on average over {regret.size:,} choices, {regret.max():.1%} at worst"


def _spread(errors: np.ndarray) -> str:
    share = np.mean(errors <= 0.05)
    return f"{share:.2%} of {errors.size:,} within 5 %; median {np.median(errors):.1e}, worst {errors.max():.1e}"


def main() -> None:
    for accuracy in ("exact", "fast"):
        print(f"| `{accuracy}` against SimGrid's recorded times | {against_simgrid(accuracy)} |", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        error, regret = against_exact(Path(scratch))
    print(f"| `fast` against `exact` on the presets | {error} |\n| Choosing by `fast`, judged by `exact` | {regret} |")


if __name__ == "__main__":
    main()
