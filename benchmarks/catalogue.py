"""A sweep of all Open MPI's algorithms on two workers, with and without pruning. Prints Markdown rows."""

import argparse
import tempfile
from pathlib import Path

import sweeper
from benchmarks.sweeps import sweep
from simcore.algorithms.registry import COLLECTIVES

EXPERIMENT = {
    "platforms": ["fat-tree"],
    "collectives": list(COLLECTIVES),
    "algorithms": ["openmpi.*"],
    "parameters": {"segment": [0, "8KiB", "128KiB"]},
    "ranks_per_node": [1, 16],
    "sizes": "8..4MiB",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", default="8..128")
    experiment = EXPERIMENT | {"nodes": parser.parse_args().nodes}
    with tempfile.TemporaryDirectory() as scratch:
        whole = sweep(Path(scratch, "whole"), experiment)
        cells = whole.cells("simulated")
        print(f"| All `openmpi.*`, {cells:,} cells | {whole.seconds / 60:.1f} min |", flush=True)
        pruned = sweep(Path(scratch, "pruned"), experiment | {"prune": True})
        before, after = (
            [selection.table.rules for selection in sweeper.select(run.result.tree, cache=None).selections]
            for run in (whole, pruned)
        )
        print(
            f"| The same with `prune` | {pruned.seconds / 60:.1f} min; it skips {pruned.cells('pruned') / cells:.0%} "
            f"of the cells, and the tables {'are the same' if before == after else 'DIFFER'} |"
        )


if __name__ == "__main__":
    main()
