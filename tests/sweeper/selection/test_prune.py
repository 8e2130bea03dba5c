import numpy as np
import pytest

import sweeper
from simcore.status import Status
from sweeper.cli import main
from sweeper.results.reader import read_result
from sweeper.selection.curves import curves_of
from sweeper.selection.tables import selections
from tests.sweeper.helpers import SMALL, assert_same_cells, counts, reasons, sweep, write_experiment

pytestmark = pytest.mark.usefixtures("workdir")

WIDE = {"algorithms": "openmpi.*", "collectives": "bcast", "nodes": [6, 16], "sizes": [8, "32KiB", "1MiB"]}


@pytest.mark.parametrize(
    "keys",
    [
        WIDE | {"collectives": ["bcast", "allreduce", "gather"]},
        WIDE | {"algorithms": ["mpich.*", "simgrid.*"], "collectives": "allgather", "platforms": "torus", "nodes": 8},
        WIDE | {"collectives": "reduce", "ranks_per_node": 2, "nodes": 12, "root": [0, 3], "accuracy": "exact"},
    ],
    ids=["openmpi", "two libraries", "further axes"],
)
def test_pruning_skips_only_losers_and_leaves_the_tables_alone(keys):
    full = sweeper.run(SMALL | keys, out="full", cache="full.sqlite")
    pruned = sweeper.run(SMALL | keys, ["prune=true"], "pruned")
    assert pruned.attrs["cells_pruned"] > 0
    assert pruned.attrs["cells_pruned"] + pruned.attrs["cells_simulated"] == full.attrs["cells_simulated"]
    for name, group in pruned.children.items():
        skipped = (group["status"] == Status.PRUNED).values
        times = full[name]["time"]
        assert np.array_equal(group["time"], times.where(~skipped), equal_nan=True)
        assert not (times <= 1.03 * times.min("algorithm")).values[skipped].any()
    tables = [
        [selection.table.rules for selection in selections(curves_of(read_result(name)))] for name in ("full", "pruned")
    ]
    assert tables[0] == tables[1]
    assert any(tables[0])


def test_pruned_cells_say_so_and_a_later_sweep_simulates_just_those(capsys):
    assert main(["run", str(write_experiment(**WIDE)), "prune=true"]) == 0
    assert "Pruning skipped" in capsys.readouterr().err
    first = read_result("outputs/small").tree
    assert "its lower bound loses to a simulated algorithm of the same library" in reasons(first["bcast"])
    assert (first["bcast"]["status"].sel(algorithm="openmpi.default") == Status.DONE).all()
    again = sweep(**WIDE, prune=True)
    assert counts(again) == (0, first.attrs["cells_simulated"])
    assert_same_cells(first, again)
    assert counts(sweep(**WIDE)) == (first.attrs["cells_pruned"], first.attrs["cells_simulated"])
