"""Verifies a rules file by the functions that Open MPI enters."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from simcore.algorithms.registry import lookup
from sweeper.libraries import checks
from sweeper.libraries.assumptions import Version
from sweeper.libraries.blocks import blocks
from sweeper.libraries.checks import Call, FileCheck, Finding, Job, Made, Run, Seen, Trial
from sweeper.libraries.launching import Launch
from sweeper.libraries.openmpi import algorithms, reader, writer
from sweeper.libraries.table import Table

_FUNCTIONS = {
    f"ompi_coll_base_{collective}_intra_{function}": f"openmpi.{stem}"
    for collective, by_stem in algorithms.ALGORITHMS.items()
    for stem, algorithm in by_stem.items()
    for function in algorithm.functions.split() or [stem]
} | {"ompi_coll_base_reduce_scatter_block_basic_linear": "openmpi.basic_linear"}


class RulesCheck(FileCheck):
    hooks = Path(__file__).with_name("hooks.c")

    def __init__(self, path: Path, text: str, table: Table, job: Job) -> None:
        self._path, self._text, self.table, self._job = path, text, table, job
        self.defines = {"FUNCTIONS": "".join(f"HOOK({function})" for function in _FUNCTIONS)}
        self.has_rules, self.misfits = any(map(table.changes, table.rules)), list(_misfits(text, table, job.version))
        if "coll_han_dynamic_rules_filename" in text and not Path(beside := f"{path}{writer.HAN_SUFFIX}").is_file():
            self.remarks = [f"There is no {beside}. From Open MPI 5.0, rules need it on several nodes."]

    def trials(self) -> Iterator[Trial]:
        calls = [call for name in self.table.rules for call in _calls(self.table, name, range(2, self._job.ranks + 1))]
        yield Trial(self._path, calls, partial(_pick, self.table), {})
        if reader.is_classic(self._text):
            yield from self._copies()

    def launch(self, path: Path | None) -> Launch:
        """The flags that `select` prints, and those that keep the job on this host."""
        if path is None:
            (path := self._job.folder / "empty").write_text("0\n")
        local: dict[str, object] = {"pml": "ob1", "btl": "self,vader", "mpi_yield_when_idle": 1}
        # Containers often forbid one process to read another's memory, and jobs must not share a session folder.
        if self._job.version < (5,):
            local |= {"btl_vader_single_copy_mechanism": "none", "orte_tmpdir_base": self._job.folder}
            local |= {"oob_tcp_if_include": "127.0.0.0/8"}
        start = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--host", "localhost"]
        return Launch([*start, *writer.mca(local | writer.loading(self.table, path.absolute()))], {})

    def findings(self, made: Sequence[Made], run: Run) -> Iterator[Finding]:
        for trial, call, seen, default in made:
            rule, ran, untuned = trial.pick(call), _ran(call, seen), _ran(call, default)
            ranks, obeyed = trial.rule_ranks.get(call.collective, call.ranks), ran == (rule or untuned)
            yield Finding(call, ranks, str(rule or "default"), obeyed, rule not in (None, untuned), ran)

    def _copies(self) -> Iterator[Trial]:
        """For blocks beyond the job's ranks: the same text, but with their communicator sizes set to 0."""
        found, ranks = reader.classic_blocks(reader.Numbers(self._text)), self._job.ranks
        settings = reader.launch_settings(self._text)
        far = {
            name: [block for block in listed if block.ranks > ranks and any(line.algorithm for line in block.lines)]
            for name, listed in found.items()
        }
        for path, moved in checks.copies(far, self._job.folder):
            lowered = {block.written_at for name in moved for block in found[name] if block.ranks <= moved[name].ranks}
            edges = [0, *(edge for span in sorted(lowered) for edge in span), len(self._text)]
            path.write_text(
                "0".join(map(self._text.__getitem__, map(slice, edges[::2], edges[1::2]))), encoding="utf-8"
            )
            table = reader.table_of_blocks({name: _reached(found[name], lowered, ranks) for name in found}, settings)
            # Two rank counts, so that the rule is likely to differ from the default on one.
            calls = [call for name in moved for call in _calls(table, name, sorted({3, ranks}))]
            yield Trial(path, calls, partial(_pick, table), {name: block.ranks for name, block in moved.items()})


def _reached(listed: list[reader.Block], lowered: set[tuple[int, int]], ranks: int) -> list[reader.Block]:
    """The blocks of a copy up to where Open MPI's scan stops for a job. It takes the first in any case."""
    copied = [block._replace(ranks=0) if block.written_at in lowered else block for block in listed]
    stop = next((at for at, block in enumerate(copied) if block.ranks > ranks), len(copied))
    return copied[: max(stop, 1)]


def _misfits(text: str, table: Table, version: Version) -> Iterator[str]:
    if why := writer.wrong_format(version, is_json=not reader.is_classic(text)):
        yield why
    elif text.startswith("rule-file-version") and not algorithms.has_requests_column(version):
        yield "before 4.1.8 and 5.0.7, Open MPI drops a file with a version header; export with `library_version=`"
    else:
        named = dict.fromkeys((name, rule.algorithm) for name, rules in table.rules.items() for rule in rules)
        for name, label in named:
            if why := algorithms.lacks(name, label, version):
                yield f"{name} {label}: {why}"


def _pick(table: Table, call: Call) -> str | None:
    rule = table.lookup(call.collective, call.ranks, call.size, element_bytes=1, nodes=1)
    return rule.algorithm if rule and rule.algorithm != table.default else None


def _calls(table: Table, collective: str, counts: Sequence[int]) -> list[Call]:
    shaped = blocks(table, collective)

    def thresholds(ranks: int) -> list[int]:
        factor = ranks if collective in algorithms.TIMES_RANKS else 1
        return [-(-step.size // factor) for block in shaped if block.ranks.holds(ranks) for step in block.steps]

    return checks.around_thresholds(collective, counts, thresholds, partial(_pick, table))


def _ran(call: Call, seen: Seen) -> str:
    """The label of the first algorithm that the ranks entered."""
    labels = set()
    for notes in seen.notes:
        function, *words = notes[0].split(",") if notes else [""]
        label = _FUNCTIONS.get(function, "another component")
        algorithm = lookup(call.collective, label)
        if algorithm and function.startswith(f"ompi_coll_base_{call.collective}_intra"):
            label = algorithm.label(dict(zip(algorithm.parameters, map(int, words), strict=False)))
        labels.add(label)
    return " and ".join(sorted(labels))
