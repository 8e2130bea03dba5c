"""The examples of docs/tuning.md run as they are written."""

import re
from pathlib import Path

import pytest

from tests.needs import needs_program
from tests.sweeper.libraries.helpers import command
from tests.test_docs import blocks

STEP = re.compile(r"cat > (\S+) <<EOF\n(.*?)EOF\n|collsweep (.*?)\n", re.DOTALL)


@pytest.mark.usefixtures("workdir")
@needs_program("mpicc.openmpi", "mpiexec.openmpi", "mpicc.mpich", "mpiexec.mpich", "mpichversion")
def test_the_manual_leads_from_a_sweep_to_the_commands_that_it_shows():
    script, said = "".join(blocks("tuning.md", "sh")), ""
    assert not STEP.sub("", script)
    for file, content, words in STEP.findall(script):
        if file:
            Path(file).write_text(content)
        else:  # In this process, which saves starting Python and Dask for each.
            said += command(words + " cluster=serial" * words.startswith("run")).said.replace(str(Path.cwd()), "/abs")
    for page in ("openmpi.md", "mpich.md"):
        assert " ".join(blocks(page, "text")[0].replace("\\", "").split()) in said
    assert "loads and obeys rules.txt" in said
    assert "loads and obeys tuning.json" in said
    assert "allreduce on 12 ranks at 1MiB: openmpi.segmented_ring(segment=65536)" in said
    assert "table.today takes" in said
