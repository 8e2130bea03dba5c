"""Verifies a rules file and han's beside it, by the functions that Open MPI enters and the messages that it sends."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from simcore.algorithms.registry import lookup
from sweeper.inputs.errors import blamed
from sweeper.libraries import checks
from sweeper.libraries.assumptions import Version
from sweeper.libraries.checks import NO_RULE, Call, FileCheck, Finding, Job, Made, Run, Seen, Trial
from sweeper.libraries.header import read_header
from sweeper.libraries.launching import Launch
from sweeper.libraries.openmpi import algorithms, han_reader, reader, site, writer
from sweeper.libraries.openmpi.algorithms import HAN, HAN_SIMPLE, HAN_TAKES, SIMPLE, TIMES_RANKS
from sweeper.libraries.openmpi.copies import Pair
from sweeper.libraries.openmpi.settings import SWITCHES, read_settings
from sweeper.libraries.table import ENDLESS, Table

# Where the communicator is among a collective's arguments.
_COMMUNICATOR = {"barrier": 0, "bcast": 4, "allgather": 6, "alltoall": 6, "reduce": 6, "allgatherv": 7, "alltoallv": 8}
_COMMUNICATOR |= {"gather": 7, "scatter": 7}
_COMMUNICATOR |= dict.fromkeys(("allreduce", "exscan", "reduce_scatter", "reduce_scatter_block", "scan"), 5)
# The collective and the algorithm of each function.
_FUNCTIONS = {
    f"ompi_coll_base_{collective}_intra_{function}": (collective, f"openmpi.{stem}")
    for collective, by_stem in algorithms.ALGORITHMS.items()
    for stem, algorithm in by_stem.items()
    for function in algorithm.functions.split() or [stem]
}
_FUNCTIONS["ompi_coll_base_reduce_scatter_block_basic_linear"] = "reduce_scatter_block", "openmpi.basic_linear"
_FUNCTIONS |= {f"mca_coll_han_{name}_intra": (name, HAN) for name in HAN_TAKES}
_FUNCTIONS |= {f"mca_coll_han_{name}_intra_simple": (name, HAN_SIMPLE if name in SIMPLE else HAN) for name in HAN_TAKES}
_FILES = {"coll_tuned_dynamic_rules_filename": "", "coll_han_dynamic_rules_filename": writer.HAN_SUFFIX}
_AGAIN = "export it again, by `select` with `format='openmpi'` and `out=`"


class RulesCheck(FileCheck):
    hooks = (Path(__file__).with_name("hooks.c"),)
    rehearsals = 1
    watching = Launch((), {f"OMPI_MCA_coll_{name}_enable": "0" for name in site.OFFLOADED})

    def __init__(self, path: Path, text: str, tuned: Table, job: Job) -> None:
        self._path, self._job, header = path, job, read_header(text)
        self.defines = {"FUNCTIONS": "".join(f"HOOK({f},{_COMMUNICATOR[of]})" for f, (of, _) in _FUNCTIONS.items())}
        han = checks.text_of(beside := Path(f"{path}{writer.HAN_SUFFIX}"))
        # A file may come from anyone, so only the settings of collectives are taken from it.
        self._flags = dict(re.findall(r"--mca (coll\w*) (\S+)", header.launch)) or _usual_flags(tuned, job, han)
        loads_han = "coll_han_dynamic_rules_filename" in self._flags
        with blamed(str(beside)):
            self._pair = Pair(text, tuned, han_reader.levels(han, str(beside)) if loads_han and han is not None else {})
        self.table = self._pair.table(job.version)
        self._near = _up_to(self.table, job.ranks)
        ruled = list(filter(self.table.changes, self.table.rules))
        self.has_rules, settings = bool(ruled), read_settings()
        self.rivals = list(site.rivals(settings, ruled))
        self.misfits = [*_misfits(text, tuned, job.version), *site.clashes(settings, self._flags, ruled, header.keeps)]
        if "coll" in self._flags:
            self.misfits.append(f"its launch line turns components off, also for calls without a rule; {_AGAIN}")
        if loads_han:
            self.misfits += filter(None, [checks.second_file_fault(path, header, beside, han)])
        elif job.version >= (5,) and job.shares_nodes and set(ruled) & set(HAN_TAKES):
            self.misfits.append(f"from Open MPI 5.0, han keeps ruled calls unless {beside} hands them over; {_AGAIN}")
        self.remarks = [] if settings else ["Without ompi_info, this site's settings and components were not checked."]
        if self.table != self._pair.table((5, 0)):
            self.remarks.append(f"The rules for {HAN_SIMPLE} do nothing before Open MPI 5.0, and were not checked.")

    def pick(self, call: Call) -> str | None:
        return _pick(self._near, self._job, call)

    def thresholds(self, collective: str, ranks: int) -> list[int]:
        return _thresholds(self._near, collective, ranks)

    def trials(self) -> Iterator[Trial]:
        job = self._job
        calls = [call for name in self._near.rules for call in _calls(self._near, job, name, range(2, job.ranks + 1))]
        yield Trial(self._path, checks.with_bystanders(calls, job, self.pick), self.pick, {})
        for path, moved in checks.copies(self._pair.far(job.ranks), job.folder):
            table = self._pair.copy(path, moved, job).table(job.version)
            calls = [
                call
                for name in moved
                for ranks in ([job.ranks] if name in TIMES_RANKS and name not in algorithms.SIZELESS else job.stand_ins)
                for call in _calls(table, job, name, [ranks])
            ]
            yield Trial(path, calls, partial(_pick, table, job), moved)

    def loading(self, path: Path) -> Launch:
        files = {name: f"{path.absolute()}{suffix}" for name, suffix in _FILES.items() if name in self._flags}
        return Launch((), {f"OMPI_MCA_{name}": value for name, value in (self._flags | files).items()})

    def findings(self, made: Sequence[Made], run: Run) -> Iterator[Finding]:
        for trial, call, seen, plain in made:
            rule, ran, untuned = trial.pick(call), _ran(seen), _ran(plain)
            ranks, changed = trial.rule_ranks.get(call.collective, call.ranks), _behaviour(seen) != _behaviour(plain)
            if rule is None or (rule == HAN_SIMPLE and untuned not in (HAN, HAN_SIMPLE)):
                obeyed = not changed or (ran == untuned and self._rules_a_step(seen))
                yield Finding(call, ranks, NO_RULE, obeyed, changed, ran)
            else:
                yield Finding(call, ranks, str(rule), ran == rule, rule != untuned, ran)

    def _rules_a_step(self, seen: Seen) -> bool:
        """Whether one of the call's steps, of han's or of a flat algorithm, ran what a rule names for its ranks."""
        steps = {entry for notes in seen.notes for entry in _entries(notes)[1:]}
        return any(
            rule.algorithm == label and rule.ranks.holds(ranks)
            for collective, label, ranks, _ in steps
            for rule in self.table.rules.get(collective, ())
        )


def _usual_flags(tuned: Table, job: Job, han: str | None) -> dict[str, str]:
    """For a file without a launch line."""
    flags = {name: str(value) for name, value in writer.loading(tuned, "", job.version).items() if "_han_" not in name}
    return flags | ({} if han is None else {SWITCHES["han"]: "1", "coll_han_dynamic_rules_filename": ""})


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


def _up_to(table: Table, ranks: int) -> Table:
    """A file may have thousands of rules for more ranks, which would slow each look-up."""
    near = {name: tuple(rule for rule in rules if rule.ranks.first <= ranks) for name, rules in table.rules.items()}
    return replace(table, rules=near)


def _pick(table: Table, job: Job, call: Call) -> str | None:
    nodes = len(job.counts(call.ranks, call.spread))
    rule = table.lookup(call.collective, call.ranks, call.size, element_bytes=1, nodes=nodes)
    if not rule or rule.algorithm == table.default or (rule.algorithm == HAN_SIMPLE and nodes in (1, call.ranks)):
        return None
    return rule.algorithm


def _thresholds(table: Table, collective: str, ranks: int) -> list[int]:
    factor = ranks if collective in TIMES_RANKS else 1
    spans = [rule.sizes for rule in table.rules.get(collective, ()) if rule.ranks.holds(ranks)]
    return [-(-size // factor) for first, last in spans for size in (first, last + 1) if size <= ENDLESS]


def _calls(table: Table, job: Job, collective: str, counts: Sequence[int]) -> list[Call]:
    thresholds = partial(_thresholds, table, collective)
    return checks.around_thresholds(collective, counts, thresholds, partial(_pick, table, job))


class _Entry(NamedTuple):
    """An algorithm that a rank entered."""

    collective: str
    label: str
    ranks: int
    whole: bool  # Whether on the call's own communicator.


def _entries(notes: Sequence[str]) -> list[_Entry]:
    """In their order, but without han's if that handed the whole call on."""
    entries = []
    for function, *words in (note.split(",") for note in notes if not note.startswith("send,")):
        (collective, label), (whole, ranks, *values) = _FUNCTIONS[function], map(int, words)
        if "_intra" in function and label not in (HAN, HAN_SIMPLE) and (algorithm := lookup(collective, label)):
            label = algorithm.label(dict(zip(algorithm.parameters, values, strict=False)))
        entries.append(_Entry(collective, label, ranks, bool(whole)))
    while entries[1:] and entries[0].label in (HAN, HAN_SIMPLE) and entries[1].whole:
        del entries[0]
    return entries


def _ran(seen: Seen) -> str:
    firsts = [next(iter(_entries(notes)), None) for notes in seen.notes]
    return " and ".join(sorted({first.label if first and first.whole else "another component" for first in firsts}))


def _behaviour(seen: Seen) -> list[tuple[set[_Entry], list[str]]]:
    """Each rank's algorithms and messages. The order of a pipeline's messages depends on the timing."""
    return [({*_entries(notes)}, sorted(note for note in notes if note.startswith("send,"))) for notes in seen.notes]
