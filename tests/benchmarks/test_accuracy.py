"""The validation's own arithmetic, and those of its studies that take seconds."""

import pandas as pd
import pytest

from benchmarks.accuracy import data, judge, main
from tests.needs import SHARED, needs_shared


def candidates(size, seconds, predicted):
    cell = {"run": "", "collective": "bcast", "nodes": 4, "ranks_per_node": 1, "size": size, "element_bytes": 1}
    labels = ["openmpi.default", "openmpi.binomial", "openmpi.chain"]
    return pd.DataFrame(cell | {"algorithm": labels, "seconds": seconds, "predicted": predicted, "seed": 0})


def test_a_pick_is_made_by_prediction_and_judged_by_measurement():
    cells = judge.slowdowns(
        pd.concat([candidates(8, [4, 2, 3], [9, 9, 1]), candidates(16, [1, 2, 3], [5, 5, 9])], ignore_index=True)
    )
    assert cells[["pick", "default"]].to_numpy().tolist() == [[1.5, 2], [2, 1]]


def test_no_algorithm_of_a_judged_cell_is_fitted(monkeypatch):
    fitted = []
    monkeypatch.setattr(judge, "calibrated", fitted.append)
    monkeypatch.setattr(judge, "predict", lambda _, rows: rows.seconds)
    judged = judge.held_out(pd.concat([candidates(size, 1, 1) for size in range(10)], ignore_index=True), 0)
    assert (len(fitted[0]), len(judged)) == (9, 21)
    assert not set(fitted[0]["size"]) & set(judged["size"])


@needs_shared
def test_the_baselines_are_those_published_with_the_data():
    rows = data.marenostrum(SHARED / "public/measured")
    cells = judge.slowdowns(rows.assign(predicted=rows.seconds, seed=0))
    assert len(cells) == 116
    assert (judge.geometric_mean(cells.default), judge.best_fixed(rows)) == pytest.approx((1.35, 1.262), abs=0.001)


@needs_shared
def test_the_link_rate_alone_predicts_cloudlabs_bcasts(capsys):
    main(["--only", "cloudlab-1gbe"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| bcast")]
    errors = [abs(float(row[3].removesuffix("%"))) for row in rows]
    assert len(errors) == 10
    assert max(errors) <= 10
