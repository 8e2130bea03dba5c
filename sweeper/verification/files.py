"""Verifying a tuning file of either library."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from simcore.errors import InputError
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import read_file
from sweeper.inputs.json_file import decode
from sweeper.libraries.header import stated_assumptions
from sweeper.libraries.mpich.base import read_tree
from sweeper.libraries.table_file import parse_table
from sweeper.verification import mpich, openmpi
from sweeper.verification.calls import Limits
from sweeper.verification.probe import Probe, find_installation
from sweeper.verification.verdict import Verdict

Assumptions = frozenset[str]


def verify_file(path: Path, limits: Limits, assuming: Callable[[Assumptions], Assumptions] = frozenset) -> Verdict:
    """No call is made that the assumptions of the file's header rule out. `assuming` can change those."""
    content = read_file(path)
    with blamed(str(path)):
        text = decode(content)
    with tempfile.TemporaryDirectory(prefix="collsweep-") as folder:
        if re.search(r'"\s*collective\s*=', text):
            tree = read_tree(path)
            verdict = Verdict(find_installation("mpich"), limits, assuming(stated_assumptions(text)))
            mpich.verify(
                path, tree, Probe(verdict.installation, Path(folder), limits.ranks, mpich.hooks(), {}), verdict
            )
            return verdict
        if not (table := parse_table(content, str(path))).openmpi_sizes:
            form = table.library if table.library == "mpich" else "openmpi"
            raise InputError(f"no library loads {path}; convert it with `collsweep select {path} --format {form}`")
        verdict = Verdict(find_installation("openmpi"), limits, assuming(table.assumes))
        probe = Probe(verdict.installation, Path(folder), limits.ranks, "openmpi.c", openmpi.DEFINES)
        openmpi.verify(path, text, table, probe, verdict)
        return verdict
