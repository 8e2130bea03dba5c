"""Small sweeps whose cells are marked as those of large ones are."""

from simcore import cases
from simcore.status import Method, Status

REASON = "its messages pile up"


def time_by_rounds(monkeypatch, unsure):
    """Sizes from 1 KiB count as timed by rounds, and from 1 MiB on a sample. `unsure` gets a name and a size."""
    run_cases = cases.run_cases

    def marked(batch, *arguments, **keywords):
        rows = run_cases(batch, *arguments, **keywords)
        for case, row in zip(batch, rows, strict=True):
            name = case.algorithm.name.partition(".")[2]
            for size, outcome in zip(case.sizes, row, strict=True):
                if outcome.status == Status.DONE and size >= 1024:
                    outcome.method = Method.SAMPLED if size >= 1 << 20 else Method.ROUNDS
                    if unsure(name, size):
                        outcome.status, outcome.reason = Status.UNSURE, REASON
        return rows

    monkeypatch.setattr(cases, "run_cases", marked)
    monkeypatch.setattr("sweeper.execution.replays.run_cases", marked)
