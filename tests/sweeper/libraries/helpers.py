"""Made-up timings and hand-written tables, and the command in this process."""

import contextlib
import io
import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from simcore.labels import Label
from simcore.status import Status
from sweeper.cli import main
from sweeper.libraries.table_file import parse_table
from sweeper.reporting.selection_table import SelectionTable
from sweeper.selection.curves import Curves

SIZES = [1024, 2048, 4096, 8192]


def curves(collective="allreduce", ranks=4, sizes=SIZES, library="openmpi", place=None, **seconds):
    """Each keyword is an algorithm of the library, with one time or a time for each size."""
    rows = np.array([np.broadcast_to(times, len(sizes)) for times in seconds.values()], dtype=float)
    labels = [Label(f"{library}.{name}") for name in seconds]
    return Curves(collective, ranks, list(sizes), labels, rows, np.full(rows.shape, Status.DONE), place=place or {})


def picks(table, collective="allreduce", ranks=4, sizes=SIZES):
    return [table.label(collective, ranks, size).partition(".")[2] for size in sizes]


def table(library="openmpi", swept_ranks=(), **collectives):
    document = {"library": library, "swept_ranks": list(swept_ranks), "collectives": collectives}
    return parse_table(yaml.safe_dump(document).encode(), "table.yaml")


def exported(table, format=None, version=None, base=None, **call):
    return SelectionTable(Path("table.yaml"), read=table, version=version, base=base).export(None, format, **call)


def rule(algorithm, **bounds):
    return {"algorithm": str(algorithm), **bounds}


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def said(self):
        """Both streams, without their line breaks."""
        return " ".join(f"{self.out} {self.err}".split())


def command(line, status=0):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        ran = Ran(main(shlex.split(line)), out.getvalue(), err.getvalue())
    assert ran.status == status, ran.said
    return ran
