import shutil
from pathlib import Path

import pytest

import sweeper
from tests.sweeper.helpers import collsweep, sweep

NEW_LIBRARY = """
from sweeper.libraries.library import Library, Target


class Research(Library):
    name, title, order, formats = "research", "Paper MPI", 9, {"paper": "paper.txt"}

    def target(self, format, version, base):
        return Target(None, lambda table, header: {"": " ".join(rule.algorithm for rule in table.rules["bcast"])})


LIBRARY = Research()
"""


@pytest.mark.usefixtures("workdir")
def test_a_new_library_is_one_new_folder():
    (name, *_) = (algorithm.name for algorithm in sweeper.list_algorithms("bcast", "research"))
    sweep(collectives=["bcast"], algorithms=[name])
    shutil.copytree(Path(sweeper.__file__).parent, "sweeper", ignore=shutil.ignore_patterns("__pycache__"))
    assert collsweep("select", "outputs/small", "--format", "paper").returncode == 2
    Path("sweeper/libraries/research").mkdir()
    Path("sweeper/libraries/research/__init__.py").touch()
    Path("sweeper/libraries/research/library.py").write_text(NEW_LIBRARY)
    finished = collsweep("select", "outputs/small", "--format", "paper")
    assert set(finished.stdout.split()) == {name}
    assert "Table for Paper MPI" in finished.stderr
