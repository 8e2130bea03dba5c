import numpy as np
import pytest

from simcore import load_platform
from simcore.algorithms.registry import find
from simcore.cases import Case, run_cases
from simcore.prepared import prepare, rank_times


def test_a_prepared_cell_holds_only_its_folded_operations_and_gives_every_rank_a_time():
    platform = load_platform({"topology": "crossbar", "nodes": 64, "bandwidth": "1GB/s", "latency": "1us"})
    case = Case(platform, find("allgather", "openmpi.ring"), np.arange(64), [8, 2**16])
    cells = prepare(case)
    assert [(cell.operations < 200, cell.compiled.expansion._kept) for cell in cells] == [(True, None)] * 2
    times = rank_times([(cell, platform.protocol) for cell in cells], "exact")
    for ends, outcome in zip(times, run_cases([case])[0], strict=True):
        assert ends.tolist() == pytest.approx([outcome.seconds] * 64)
