"""Verifies a tree by MPICH's messages, beside those of runs that force each algorithm."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sweeper.libraries.mpich import flags, paths
from sweeper.libraries.mpich.base import Base, find_base, has_ucx, leaf_keys
from sweeper.libraries.mpich.catalog import LEAVES, Tree, flaw, lacks, leaf_key
from sweeper.libraries.mpich.tree import format_tree
from sweeper.libraries.safety import Hazard
from sweeper.selection import usage
from sweeper.verification.calls import TYPICAL_SIZE, Call, around_thresholds, spread
from sweeper.verification.probe import Probe, Seen
from sweeper.verification.unusual import unusual_calls
from sweeper.verification.verdict import Finding, Verdict

OPTIONS = ("-launcher", "fork", "-hosts", "127.0.0.1")
_NO_FILE = flags.loading("")

Leaf = tuple[str, ...]


class Trial(NamedTuple):
    path: Path
    branches: "Mapping[str, Branches]"
    calls: list[Call]
    rule_ranks: Mapping[str, int]  # For each collective whose block was moved, where it was.

    def leaf(self, call: Call) -> Leaf:
        return self.branches[call.collective].leaf(call)

    def pick(self, call: Call) -> Leaf | None:
        return self.branches[call.collective].pick(call)


class Branches(NamedTuple):
    """One collective's, in the file and in the library."""

    collective: str
    own: Tree
    base: Tree
    nodes: int | None

    def as_if(self, ranks: int) -> "Branches":
        return self._replace(own=paths.as_if(self.own, ranks), base=paths.as_if(self.base, ranks))

    def leaf(self, call: Call) -> Leaf:
        return paths.follow(self.own, self._facts(call))

    def pick(self, call: Call) -> Leaf | None:
        leaf = self.leaf(call)
        return None if leaf == paths.follow(self.base, self._facts(call)) else leaf

    def _facts(self, call: Call) -> paths.Facts:
        built_in = call.datatype in ("bytes", "pairs", "floats")
        return paths.Facts(*call[:3], self.nodes, call.in_place, call.commutative, built_in, not call.uneven)

    def thresholds(self, ranks: int) -> set[int]:
        both = (self.as_if(ranks).own, self.base)
        sizes = {size for branch in both for name in ("avg_msg_size", "count") for size in paths.bounds(branch, name)}
        totals = {-(-size // ranks) for branch in both for size in paths.bounds(branch, "total_msg_size")}
        return {*sizes, *totals, 1 << ranks.bit_length() - 1}

    def calls(self, counts: Sequence[int]) -> list[Call]:
        return around_thresholds(self.collective, counts, self.thresholds, self.pick)


def verify(path: Path, tree: Tree, probe: Probe, verdict: Verdict) -> None:
    installed = find_base()
    if misfits := list(_misfits(tree, installed)):
        verdict.faults += misfits
        return
    base = installed.tree
    verdict.has_rules = tree != base
    # Rules that use nodes, and those beside them, apply only where ranks share a node.
    shared_nodes = not any(_changes(tree, base, name, probe.ranks) for name in LEAVES)
    nodes = 2 if shared_nodes else None if has_ucx() else 1
    trials = list(_trials(path, tree, base, nodes, probe, verdict))
    # The calls below are a sample, so what is known to break others fails too.
    verdict.faults += usage.explained(list(dict.fromkeys(_hazards(tree, installed, nodes, verdict.assumes))))
    local = variables(nodes)
    defaults = probe.control(sorted({call for trial in trials for call in trial.calls}), OPTIONS, local | _NO_FILE)
    if not (visible := any(any(seen.notes) for seen in defaults.values())):
        verdict.faults.append("this build of MPICH hides its messages, so only the results could be checked")
    runs = []
    for trial in trials:
        unusual = unusual_calls(trial.calls, trial.pick, verdict.assumes, verdict.limits.buffer)
        seen = verdict.run(probe, trial.calls, unusual, OPTIONS, local | flags.loading(trial.path.absolute()))
        if seen is None:
            return
        runs.append((trial, seen))
    wanted = {(call, trial.leaf(call)) for trial in trials for call in trial.calls}
    forced = _forced(wanted, probe, local) if visible else {}
    for trial, seen in runs if visible else ():
        for call in trial.calls:
            expected = forced[call, leaf := trial.leaf(call)].notes
            rule = f"mpich.{_name(leaf)}" + f"({','.join(leaf[1:])})" * (len(leaf) > 1)
            ranks = trial.rule_ranks.get(call.collective, call.ranks)
            obeyed, telling = seen[call].notes == expected, defaults[call].notes != expected
            ran = rule if obeyed else "default" if seen[call].notes == defaults[call].notes else "something else"
            verdict.findings.append(Finding(call, ranks, rule, obeyed, telling, ran))


def _hazards(tree: Tree, installed: Base, nodes: int | None, assumes: frozenset[str]) -> Iterator[Hazard]:
    """The flawed algorithms that the file picks where the library would not, on any rank count and size."""
    for collective in LEAVES:
        branches = _branches(tree, installed.tree, collective, nodes)
        starts = {2, *paths.bounds(branches.own, "comm_size")}
        counts = {count for start in starts for count in (start, start + 1, 1 << start.bit_length()) if count > 1}
        picks = (branches.pick(call) for ranks in sorted(counts) for call in branches.calls([ranks]))
        for leaf in dict.fromkeys(filter(None, picks)):
            radix = "".join(f"(radix={key[2:]})" for key in leaf[1:] if re.fullmatch(r"k=\d{1,9}", key))
            found = flaw(collective, f"mpich.{_name(leaf)}{radix}", installed.version)
            if found and found.assumption not in assumes:
                yield Hazard(f"{collective} mpich.{_name(leaf)}", found)


def _misfits(tree: Tree, installed: Base) -> Iterator[str]:
    """The algorithms of another version, also in branches that no call here reaches."""
    foreign = leaf_keys(tree) - leaf_keys(installed.tree)
    for collective, leaves in LEAVES.items():
        for name in (name for name in leaves if leaf_key(collective, name) in foreign):
            if why := lacks(collective, f"mpich.{name}", installed.version):
                yield f"{collective} mpich.{name}: {why}; export the table again for this library"


def hooks() -> str:
    return "mpich_ucx.c" if has_ucx() else "mpich_shm.c"


def variables(nodes: int | None) -> dict[str, str]:
    """That many emulated nodes, or one for each rank. No message leaves this host."""
    layout = {"MPIR_CVAR_NUM_CLIQUES": str(nodes)} if nodes else {"MPIR_CVAR_NOLOCAL": "1"}
    if has_ucx():
        return layout | {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sysv,posix"}
    # Large messages too must be copied through shared memory, where the hooks see them.
    copied = {"MPIR_CVAR_CH4_XPMEM_ENABLE": "0", "MPIR_CVAR_CH4_CMA_ENABLE": "0"}
    return layout | copied | {"FI_PROVIDER": "tcp,sockets", "FI_SOCKETS_IFACE": "lo", "FI_TCP_IFACE": "lo"}


def _branches(tree: Tree, base: Tree, collective: str, nodes: int | None) -> Branches:
    return Branches(collective, paths.branch_of(tree, collective), paths.branch_of(base, collective), nodes)


def _changes(tree: Tree, base: Tree, collective: str, most: int) -> bool:
    """Whether the file changes anything where each rank has its own node."""
    branches = _branches(tree, base, collective, None)
    return any(branches.calls([ranks]) for ranks in {most, *paths.bounds(branches.own, "comm_size")} if ranks > 1)


def _trials(path: Path, tree: Tree, base: Tree, nodes: int | None, probe: Probe, verdict: Verdict) -> Iterator[Trial]:
    """The file itself, and then copies in which every communicator takes a block beyond the job's ranks."""
    branches = {name: _branches(tree, base, name, nodes) for name in LEAVES}
    counts = range(3 if nodes == 2 else 2, probe.ranks + 1)
    calls = verdict.affordable([call for own in branches.values() for call in own.calls(counts)])
    calls = calls or [Call("allreduce", probe.ranks, TYPICAL_SIZE)]
    yield Trial(path, branches, calls, {})
    far = {}
    for name, own in branches.items():
        starts = sorted(set(paths.bounds(own.own, "comm_size")))
        far[name] = spread([ranks for ranks in starts if ranks > probe.ranks and own.calls([ranks])])
    for number in range(max(map(len, far.values()))):
        ranks = {name: own[number] for name, own in far.items() if number < len(own)}
        moved = {name: branches[name].as_if(own) for name, own in ranks.items()}
        copy = tree | {f"collective={name}": own.own for name, own in moved.items()}
        (path := probe.folder / f"copy{number}").write_text(format_tree(copy))
        calls = [call for name, own in moved.items() for call in own.calls(_alike(ranks[name], counts))]
        if calls := verdict.affordable(calls):
            yield Trial(path, moved, calls, ranks)


def _alike(ranks: int, counts: Sequence[int]) -> list[int]:
    """The largest count that is a power of two just if `ranks` is."""
    return [count for count in counts if (count.bit_count() == 1) == (ranks.bit_count() == 1)][-1:]


def _name(leaf: Leaf) -> str:
    return re.sub(r"algorithm=MPIR_\w+?_(intra|allcomm)_", "", leaf[0])


def _forced(wanted: set[tuple[Call, Leaf]], probe: Probe, local: dict[str, str]) -> dict[tuple[Call, Leaf], Seen]:
    """A launch forces one algorithm of each collective. One that calls other collectives gets a launch alone."""
    launches: dict[tuple[str, int], dict[str, Leaf]] = {}
    for collective in LEAVES:
        leaves = sorted({leaf for call, leaf in wanted if call.collective == collective})
        for number, leaf in enumerate(leaves):
            launches.setdefault((collective if _name(leaf) == "smp" else "", number), {})[collective] = leaf
    found: dict[tuple[Call, Leaf], Seen] = {}
    for chosen in launches.values():
        forcing = dict(_NO_FILE)
        for collective, leaf in chosen.items():
            forcing |= flags.forcing_leaf(collective, _name(leaf), dict(key.partition("=")[::2] for key in leaf[1:]))
        calls = sorted(call for call, leaf in wanted if chosen.get(call.collective) == leaf)
        seen = probe.control(calls, OPTIONS, local | forcing)
        found |= {(call, chosen[call.collective]): own for call, own in seen.items()}
    return found
