"""Verifies a rules file by the functions that Open MPI enters."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from simcore.algorithms.registry import lookup
from sweeper.libraries.blocks import blocks
from sweeper.libraries.openmpi import catalog, flags, han, reader
from sweeper.libraries.safety import admitted
from sweeper.libraries.table import Table
from sweeper.selection import usage
from sweeper.verification.calls import TYPICAL_SIZE, Call, around_thresholds, spread
from sweeper.verification.probe import Probe, Seen
from sweeper.verification.unusual import unusual_calls
from sweeper.verification.verdict import Finding, Verdict

# The names that an algorithm's function can have, where they are not just its own.
_SPELLINGS = {
    "binary_tree": "bintree",
    "bruck": "bruck k_bruck",
    "double_ring": "doublering",
    "gatherv_bcast": "basic_default",
    "linear": "linear basic_linear",
    "modified_bruck": "bruck",
    "neighbor": "neighborexchange",
    "non_overlapping": "nonoverlapping",
    "rabenseifner": "redscat_allgather redscat_gather",
    "recursive_doubling": "recursivedoubling",
    "recursive_halving": "recursivehalving basic_recursivehalving",
    "segmented_ring": "ring_segmented",
    "split_binary_tree": "split_bintree",
    "two_proc": "two_procs",
}
_NAMES = {
    f"ompi_coll_base_{collective}_intra_{spelling}": name
    for collective, own in catalog.ALGORITHMS.items()
    for name in (catalog.name_of(collective, number) for number in range(1, len(own) + 1))
    for spelling in _SPELLINGS.get(name.removeprefix("openmpi."), name.removeprefix("openmpi.")).split()
} | {"ompi_coll_base_reduce_scatter_block_basic_linear": "openmpi.basic_linear"}
DEFINES = {"FUNCTIONS": "".join(f"HOOK({function})" for function in _NAMES)}


class Trial(NamedTuple):
    path: Path
    table: Table
    calls: list[Call]
    rule_ranks: Mapping[str, int]  # For each collective whose block was moved, where it was.


def verify(path: Path, text: str, table: Table, probe: Probe, verdict: Verdict) -> None:
    verdict.has_rules = any(rule.algorithm != table.default for rules in table.rules.values() for rule in rules)
    # The calls below are a sample, so what is known to break others fails too.
    hazards = admitted(replace(table, assumes=verdict.assumes), probe.installation.version)[1]
    if "coll_han_dynamic_rules_filename" in text and not Path(beside := f"{path}{han.SUFFIX}").is_file():
        verdict.remarks.append(f"There is no {beside}. From Open MPI 5.0, rules need it on several nodes.")
    verdict.faults += [*_misfits(text, table, probe.installation.version), *usage.explained(hazards)]
    calls = [call for name in table.rules for call in _calls(table, name, range(2, probe.ranks + 1))]
    trials = [Trial(path, table, verdict.affordable(calls) or [Call("allreduce", probe.ranks, TYPICAL_SIZE)], {})]
    trials += _copies(text, probe, verdict) if reader.is_classic(text) else []
    (empty := probe.folder / "empty").write_text("0\n")
    everything = sorted({call for trial in trials for call in trial.calls})
    defaults = probe.control(everything, options(probe, empty, table), {})
    if not (visible := any(any(seen.notes) for seen in defaults.values())):
        verdict.faults.append("this build of Open MPI hides its algorithms, so only the results could be checked")
    for trial in trials:
        unusual = unusual_calls(trial.calls, partial(_pick, trial.table), verdict.assumes, verdict.limits.buffer)
        seen = verdict.run(probe, trial.calls, unusual, options(probe, trial.path, table), {})
        if seen and visible:
            verdict.findings += [_finding(trial, call, seen[call], defaults[call]) for call in trial.calls]


def options(probe: Probe, path: Path, table: Table) -> list[str]:
    """The flags that `select` prints, and those that keep the job on this host."""
    local: dict[str, object] = {"pml": "ob1", "btl": "self,vader", "mpi_yield_when_idle": 1}
    # Containers often forbid one process to read another's memory, and jobs must not share a session folder.
    if probe.installation.version < (5,):
        local |= {"btl_vader_single_copy_mechanism": "none", "orte_tmpdir_base": probe.folder}
        local |= {"oob_tcp_if_include": "127.0.0.0/8"}
    start = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--host", "localhost"]
    return [*start, *flags.mca(local), *flags.loading(path.absolute(), table)]


def _misfits(text: str, table: Table, version: catalog.Version) -> Iterator[str]:
    """What this version cannot take, also in rules that no call here reaches."""
    if not reader.is_classic(text) and version < (6,):
        yield "before version 6, Open MPI drops a JSON file without a word; export with --format openmpi"
    elif reader.is_classic(text) and version >= (6,):
        yield "Open MPI 6 applies a classic file's blocks to other rank counts; export with --format openmpi-json"
    elif text.startswith("rule-file-version") and not catalog.has_requests_column(version):
        yield "before 4.1.8 and 5.0.7, Open MPI drops a file with a version header; export with --library-version"
    else:
        named = dict.fromkeys((name, rule.algorithm) for name, rules in table.rules.items() for rule in rules)
        yield from (f"{name} {label}: {why}" for name, label in named if (why := catalog.lacks(name, label, version)))


def _pick(table: Table, call: Call) -> str | None:
    rule = table.lookup(call.collective, call.ranks, call.size, element_bytes=1, nodes=1)
    return rule.algorithm if rule and rule.algorithm != table.default else None


def _calls(table: Table, collective: str, counts: range | list[int]) -> list[Call]:
    shaped = blocks(table, collective)

    def thresholds(ranks: int) -> list[int]:
        factor = ranks if collective in catalog.TIMES_RANKS else 1
        return [-(-step.size // factor) for block in shaped if block.ranks.holds(ranks) for step in block.steps]

    return around_thresholds(collective, counts, thresholds, partial(_pick, table))


def _copies(text: str, probe: Probe, verdict: Verdict) -> Iterator[Trial]:
    """For blocks beyond the job's ranks: the same text, but with their communicator sizes set to 0."""
    found = reader.classic_blocks(text)
    far = {
        collective: spread([block for block in own if block.ranks > probe.ranks and _has_rules(block)])
        for collective, own in found.items()
    }
    for number in range(max(map(len, far.values()), default=0)):
        moved = {collective: own[number] for collective, own in far.items() if number < len(own)}
        spans = [own.written_at for name, block in moved.items() for own in found[name] if own.ranks <= block.ranks]
        copy = text
        for start, stop in sorted(spans, reverse=True):
            copy = f"{copy[:start]}0{copy[stop:]}"
        (path := probe.folder / f"copy{number}").write_text(copy, encoding="utf-8")
        table = reader.classic_table(copy)
        # Two rank counts, so that the rule is likely to differ from the default on one.
        calls = [call for name in moved for call in _calls(table, name, sorted({3, probe.ranks}))]
        if calls := verdict.affordable(calls):
            yield Trial(path, table, calls, {name: block.ranks for name, block in moved.items()})


def _has_rules(block: reader.Block) -> bool:
    return any(line.algorithm for line in block.lines)


def _ran(collective: str, seen: Seen) -> str:
    """The label of the first algorithm that the ranks entered."""
    labels = set()
    for notes in seen.notes:
        function, *words = notes[0].split(",") if notes else [""]
        label = _NAMES.get(function, "another component")
        if function.startswith(f"ompi_coll_base_{collective}_intra") and (algorithm := lookup(collective, label)):
            label = algorithm.label(dict(zip(algorithm.parameters, map(int, words), strict=False)))
        labels.add(label)
    return " and ".join(sorted(labels))


def _finding(trial: Trial, call: Call, seen: Seen, default: Seen) -> Finding:
    rule, ran, untuned = _pick(trial.table, call), _ran(call.collective, seen), _ran(call.collective, default)
    rule_ranks = trial.rule_ranks.get(call.collective, call.ranks)
    return Finding(call, rule_ranks, rule or "default", ran == (rule or untuned), rule not in (None, untuned), ran)
