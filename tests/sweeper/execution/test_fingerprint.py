"""The core's fingerprint follows all code that can change a time, and nothing else."""

import ast
import io
import shutil
import subprocess
import sys
import tokenize
from pathlib import Path

import pytest

import simcore
import sweeper
from sweeper.execution import fingerprint
from sweeper.execution.tasks import Task
from tests.needs import REQUIRED
from tests.sweeper.helpers import sweep

PACKAGES = [Path(package.__file__).parent for package in (simcore, sweeper)]


@pytest.fixture(scope="module")
def changes(tmp_path_factory):
    """Whether writing these texts at the top of files changes the fingerprint of a copy of the packages."""
    root = tmp_path_factory.mktemp("copy")
    for package in PACKAGES:
        shutil.copytree(package, root / package.name, ignore=shutil.ignore_patterns("__pycache__"))

    def measured():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(simcore, "__file__", str(root / "simcore/__init__.py"))
            patch.setattr(fingerprint, "__file__", str(root / "sweeper/execution/fingerprint.py"))
            return fingerprint.core_fingerprint.__wrapped__()

    def edited(texts):
        originals = {root / name: (root / name).read_text() if (root / name).exists() else None for name in texts}
        for (path, original), text in zip(originals.items(), texts.values(), strict=True):
            path.write_text(text + (original or ""))
        found = measured()
        for path, original in originals.items():
            path.unlink() if original is None else path.write_text(original)
        return found != first

    first = measured()
    return edited


@pytest.mark.parametrize(
    "file",
    [
        "simcore/cases.py",
        "simcore/factors.csv",
        "sweeper/execution/series.py",
        "sweeper/execution/tasks.py",
        "sweeper/execution/tasks.py",
        "sweeper/experiment/algorithms/candidate.py",
        "sweeper/experiment/algorithms/user_function.py",
        "sweeper/libraries/table.py",
    ],
)
def test_code_that_can_change_a_time_counts(changes, file):
    assert changes({file: "EDITED = 1\n"})


def test_comments_and_docstrings_do_not_count(changes):
    note = '# It\'s a "note" (\n\n"""And # another.\n"""  # and more\n'
    assert not changes(dict.fromkeys(["simcore/cases.py", "sweeper/execution/series.py", "simcore/notes.md"], note))


def test_code_that_times_nothing_does_not_count(changes):
    folders = ("cli", "api", "reporting", "verification", "calibration", "results", "execution/clusters")
    files = [path.relative_to(PACKAGES[1].parent) for name in folders for path in (PACKAGES[1] / name).glob("*.py")]
    assert len({file.parent for file in files}) == len(folders)
    assert not changes(dict.fromkeys(map(str, files), "EDITED = 1\n"))


@pytest.mark.parametrize(
    "line",
    ["from sweeper.new import x", "from sweeper import (\n    rows,\n    new,\n)", "from .. import new as other"],
)
def test_a_new_module_counts_once_it_is_imported(changes, line, tmp_path):
    assert not changes({"sweeper/new.py": "x = 1\n"})
    (tmp_path / "execution").mkdir()
    (tmp_path / "execution/work.py").write_text("class Work:\n    def simulate(cls):\n        " + line)
    (tmp_path / "new.py").write_text("import sweeper.newer")
    (tmp_path / "newer.py").write_text("")
    assert set(fingerprint.worker_modules(tmp_path)) == {"sweeper.execution.work", "sweeper.new", "sweeper.newer"}


@pytest.mark.usefixtures("workdir")
def test_every_module_that_a_task_runs_counts(monkeypatch):
    ran, run_task = set(), Task.run

    def watched(task):
        sys.setprofile(lambda frame, *_: ran.add(frame.f_globals.get("__name__", "")))
        try:
            return run_task(task)
        finally:
            sys.setprofile(None)

    monkeypatch.setattr(Task, "run", watched)
    Path("mine.py").write_text("def idle(comm, call):\n    import math\n")
    Path("rule.yaml").write_text("version: 1\ncollectives: {allreduce: [{algorithm: simgrid.lr}]}\n")
    Path("app.txt").write_text("0 allreduce 64 0\n1 allreduce 64 0\n")
    mine = {"file": "mine.py", "function": "idle", "collective": "allreduce"}
    workloads = [{"trace": "app.txt", "selectors": ["rule.yaml"]}]
    sweep(algorithms=["simgrid.lr", "rule.yaml", mine], workloads=workloads, prune=True, nodes=2)
    ours = {name for name in ran if name.startswith("sweeper.")}
    assert {"sweeper.execution.series", "sweeper.execution.replays", "sweeper.libraries.table"} <= ours
    assert ours <= set(fingerprint.worker_modules(PACKAGES[1]))


AWKWARD = '''
r"""Doc \\""" still."""
a = (
    """kept"""
)
b = \\
    "kept # too"
"kept".join(a)
"kept" "as well"
def f(x="'", y='"""', z=\'\'\'a''b\'\'\'):
    'gone'  # (
    return {
        # ]
        "kept"
    }
'''


def words_by_pythons_tokenizer(source):
    """The tokens without comments, and without the strings that are whole statements."""
    lone = {
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
    }
    tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    for token, before, after in zip(tokens, [tokens[-1], *tokens], [*tokens[1:], tokens[-1]], strict=False):
        alone = token.type == tokenize.STRING and tokenize.STRING not in (before.type, after.type)
        if token.type != tokenize.COMMENT and not (alone and token.start[0] in lone):
            yield token.string


def test_just_comments_and_docstrings_are_left_out():
    paths = [*(PACKAGES[0] / "engine").glob("*.py"), Path(fingerprint.__file__)]
    for source in (AWKWARD, *(path.read_text() for path in paths)):
        text, strings = fingerprint.code_of(source)
        whole = "".join(piece + string for piece, string in zip(text.split('""'), [*strings, ""], strict=True))
        found, expected = (
            "".join("".join(words).split()).replace("\\", "") for words in ([whole], words_by_pythons_tokenizer(source))
        )
        assert found == expected


def test_it_is_the_same_under_every_python_on_the_path():
    others = {shutil.which(f"python3.{minor}") for minor in range(11, 20) if minor != sys.version_info.minor} - {None}
    if not (others := [other for other in others if not subprocess.run([other, "-V"], capture_output=True).returncode]):
        (pytest.fail if REQUIRED else pytest.skip)("needs another version of Python on PATH")
    # That Python may lack the packages' dependencies, and the fingerprint needs only the simulator's place.
    script = (
        f"import runpy, sys, types; sys.modules['simcore'] = types.SimpleNamespace(__file__={simcore.__file__!r})\n"
        f"print(runpy.run_path({fingerprint.__file__!r})['core_fingerprint']())"
    )
    for other in others:
        found = subprocess.check_output([other, "-B", "-c", script])
        assert found.decode().strip() == fingerprint.core_fingerprint.__wrapped__()
