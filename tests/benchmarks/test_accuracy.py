"""The validation's own arithmetic, and those of its studies that take seconds."""

import pandas as pd
import pytest

from benchmarks.accuracy import choices, data, judge, main
from tests.needs import SHARED, needs_shared


def candidates(size, seconds, collective="bcast", nodes=4):
    cell = {"run": "", "collective": collective, "nodes": nodes, "ranks_per_node": 1, "size": size}
    labels = ["openmpi.default", "openmpi.binomial", "openmpi.chain"]
    return pd.DataFrame(cell | {"algorithm": labels, "seconds": seconds, "element_bytes": 1, "over_ranks": "max"})


def joined(calls):
    return pd.concat(calls, ignore_index=True)


def test_a_choice_is_judged_by_measurement():
    chosen = {8: "openmpi.chain", 16: None, 32: "openmpi.unmeasured"}
    rows = joined([candidates(8, [4, 2, 3]), candidates(16, [1, 2, 3]), candidates(32, [6, 2, 3])])
    calls = choices.slowdowns(rows, {"ours": lambda *call: chosen[call[-1]]})
    assert calls[["ours", "default"]].to_numpy().tolist() == [[1.5, 2], [1, 1], [3, 3]]


def test_no_algorithm_of_a_judged_call_is_fitted():
    rows = joined([candidates(size, 1) for size in range(10)])
    seen = judge.seen_calls(rows, 0)
    assert seen.sum() == 9
    assert not set(rows[seen]["size"]) & set(rows[~seen]["size"])


def test_the_baseline_takes_the_nearest_measured_call():
    measured = joined([candidates(7, [4, 2, 3]), candidates(1023, [400, 200, 30]), candidates(7, [1, 2, 3], nodes=64)])
    choose = choices.by_nearest(measured)
    assert [choose("bcast", *call) for call in [(4, 1, 16), (4, 1, 512), (32, 1, 8)]] == [
        "openmpi.binomial",
        "openmpi.chain",
        "openmpi.default",
    ]
    assert choose("reduce", 4, 1, 8) is None
    between = judge.nearest_times(measured, joined([candidates(8192**0.5 - 1, 1), candidates(4096, 1)]))
    assert between.tolist() == pytest.approx([40, 20, 90**0.5, 400, 200, 30])


def test_two_rounds_measure_the_share_with_each_largest_size():
    sizes = [8 << power for power in range(20)]
    rows = joined([candidates(size, 1e-5 + size * 1e-9, name) for name in ("bcast", "reduce") for size in sizes])
    first = choices.first_round(rows, 0)
    table = choices.selected(choices.swept(rows, {"defaults": ["crossbar"]}), None, rows[first])
    both = choices.second_round(rows, first, table)
    assert first[rows["size"] == sizes[-1]].all()
    assert (first.sum(), both.sum(), (first & both).sum()) == (3 * 8, 3 * 12, 3 * 8)


@needs_shared
def test_the_baselines_are_those_published_with_the_data():
    rows = data.marenostrum(SHARED / "public/measured")
    calls = choices.slowdowns(rows, {})
    assert len(calls) == 116
    assert (judge.geometric_mean(calls.default), choices.best_fixed(rows)) == pytest.approx((1.35, 1.262), abs=0.001)


@needs_shared
def test_the_link_rate_alone_predicts_cloudlabs_bcasts(capsys):
    main(["--only", "cloudlab-1gbe"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| bcast")]
    errors = [abs(float(row[3].removesuffix("%"))) for row in rows]
    assert len(errors) == 10
    assert max(errors) <= 10
