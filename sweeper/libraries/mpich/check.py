"""Verifies a tree: follows each call through it, and compares MPICH's messages with those of the forced algorithm."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from simcore.labels import Label
from sweeper.libraries.checks import Call, Finding, Job, Launch, Observed, Trial, around_thresholds, spread
from sweeper.libraries.mpich.algorithms import LEAVES, Tree, forcing_leaf, lacks, leaf_key, loading
from sweeper.libraries.mpich.base import Base, find_base, has_ucx, leaf_keys
from sweeper.libraries.mpich.tree import BOUND, INTRA, LARGEST, format_tree, movable
from sweeper.libraries.table import Rule, Table

Leaf = tuple[str, ...]
"""Its key, and then its settings."""


class Facts(NamedTuple):
    """A call on an intra-communicator, with one-byte elements."""

    collective: str
    ranks: int
    size: int
    nodes: int | None = None  # The ranks are dealt to this many; by default each has its own.
    in_place: bool = False
    commutative: bool = True
    built_in: bool = True  # If it is also commutative.
    equal_blocks: bool = True

    def meet(self, key: str) -> bool:
        ranks, total = self.ranks, self.size * self.ranks
        count = total if self.collective in ("allgatherv", "reduce_scatter") else self.size
        numbers = {"comm_size": ranks, "avg_msg_size": self.size, "total_msg_size": total, "count": count}
        numbers["comm_avg_ppn"] = -(-ranks // (self.nodes or ranks))
        if (bound := BOUND.fullmatch(key)) and bound[1] in numbers:
            return int(bound[3]) <= LARGEST and numbers[bound[1]] < int(bound[3]) + (bound[2] == "<=")
        flags = {
            "is_commutative": self.commutative,
            "is_op_built_in": self.commutative and self.built_in,
            "is_block_regular": self.equal_blocks,
            "is_sendbuf_inplace": self.in_place,
            "is_multi_threaded": False,
            "is_node_consecutive": self.nodes == 1,
        }
        true = {f"{name}={'yes' if value else 'no'}" for name, value in flags.items()}
        true |= {INTRA, "any", f"comm_hierarchy={'parent' if self.nodes else 'flat'}"}
        true |= {"comm_size=pow2"} if ranks.bit_count() == 1 else set()
        true |= {"count<pow2"} if count < 1 << ranks.bit_length() - 1 else set()
        return key in true or key.endswith("=any")


def branch_of(tree: Tree, collective: str) -> Tree:
    """In the form that the other functions take."""
    return movable(tree[f"collective={collective}"])


def follow(branch: Tree, facts: Facts) -> tuple[str, ...]:
    """The leaf's key and then its settings; nothing if the call falls off the tree."""
    while key := next((key for key in branch if key.startswith("algorithm=") or facts.meet(key)), None):
        if key.startswith("algorithm="):
            return key, *branch[key]
        branch = branch[key]
    return ()


def bounds(branch: Tree, name: str) -> Iterator[int]:
    """The least value that fails each of the branch's bounds on `name`."""
    for key, inner in branch.items():
        if (bound := BOUND.fullmatch(key)) and bound[1] == name:
            yield int(bound[3]) + (bound[2] == "<=")
        yield from bounds(inner, name)


def _decided_for(branch: Tree, ranks: int) -> Tree:
    """The branch that any communicator takes as one of `ranks` takes this one, as far as bounds decide."""
    decided: Tree = {}
    for key, inner in branch.items():
        if not ((bound := BOUND.fullmatch(key)) and bound[1] == "comm_size"):
            decided[key] = _decided_for(inner, ranks)
        elif ranks <= int(bound[3]):
            return decided | {"comm_size=any": _decided_for(inner, ranks)}
    return decided


class Branches(NamedTuple):
    """One collective's, in the file and in the library."""

    collective: str
    tuned: Tree
    base: Tree
    nodes: int | None

    def as_if(self, ranks: int) -> "Branches":
        return self._replace(tuned=_decided_for(self.tuned, ranks), base=_decided_for(self.base, ranks))

    def leaf(self, call: Call) -> Leaf:
        return follow(self.tuned, self._facts(call))

    def pick(self, call: Call) -> Leaf | None:
        leaf = self.leaf(call)
        return None if leaf == follow(self.base, self._facts(call)) else leaf

    def _facts(self, call: Call) -> Facts:
        built_in = call.datatype in ("bytes", "pairs", "floats")
        return Facts(*call[:3], self.nodes, call.in_place, call.commutative, built_in, not call.uneven)

    def thresholds(self, ranks: int) -> set[int]:
        both = (self.as_if(ranks).tuned, self.base)
        sizes = {size for branch in both for name in ("avg_msg_size", "count") for size in bounds(branch, name)}
        totals = {-(-size // ranks) for branch in both for size in bounds(branch, "total_msg_size")}
        return {*sizes, *totals, 1 << ranks.bit_length() - 1}

    def calls(self, counts: Sequence[int]) -> list[Call]:
        return around_thresholds(self.collective, counts, self.thresholds, self.pick)

    def picks(self) -> Iterator[Label]:
        """The algorithms that the file picks where the library would not, on any rank count and size."""
        starts = {2, *bounds(self.tuned, "comm_size")}
        counts = {count for start in starts for count in (start, start + 1, 1 << start.bit_length()) if count > 1}
        leaves = (self.pick(call) for ranks in sorted(counts) for call in self.calls([ranks]))
        for leaf in dict.fromkeys(filter(None, leaves)):
            radix = re.search(r" k=(\d{1,9})\b", " ".join(leaf))
            yield Label.of(f"mpich.{_name(leaf)}", {"radix": int(radix[1])} if radix else {})


class TreeCheck:
    def __init__(self, path: Path, tree: Tree, job: Job) -> None:
        self._path, self._tree, self._job, installed, ucx = path, tree, job, find_base(), has_ucx()
        self.hooks = Path(__file__).with_name("hooks_ucx.c" if ucx else "hooks_shm.c")
        self.defines: dict[str, str] = {}
        self.remarks: list[str] = []
        self.misfits = list(_misfits(tree, installed))
        self.has_rules, self.can_run = tree != installed.tree, not self.misfits
        apart = [Branches(name, branch_of(tree, name), branch_of(installed.tree, name), None) for name in LEAVES]
        # Rules that use nodes, and those beside them, apply only where ranks share a node.
        shared_nodes = not any(_changes(branches, job.ranks) for branches in apart)
        self._nodes = 2 if shared_nodes else None if ucx else 1
        self._variables = variables(self._nodes)
        self._branches = {path: {branches.collective: branches._replace(nodes=self._nodes) for branches in apart}}
        picks = {name: tuple(map(Rule, branches.picks())) for name, branches in self._branches[path].items()}
        self.table = Table(picks, "mpich")

    def trials(self) -> Iterator[Trial]:
        """After the file, copies in which every communicator takes a block beyond the job's ranks."""
        branches, most = self._branches[self._path], self._job.ranks
        counts = range(3 if self._nodes == 2 else 2, most + 1)
        yield self._trial(self._path, [call for branch in branches.values() for call in branch.calls(counts)], {})
        far = {}
        for name, branch in branches.items():
            starts = sorted(set(bounds(branch.tuned, "comm_size")))
            far[name] = spread([ranks for ranks in starts if ranks > most and branch.calls([ranks])])
        for number in range(max(map(len, far.values()))):
            ranks = {name: starts[number] for name, starts in far.items() if number < len(starts)}
            path = self._job.folder / f"copy{number}"
            self._branches[path] = moved = {name: branches[name].as_if(ranks[name]) for name in ranks}
            path.write_text(format_tree(self._tree | {f"collective={name}": moved[name].tuned for name in moved}))
            calls = [call for name in moved for call in moved[name].calls(_alike(ranks[name], counts))]
            yield self._trial(path, calls, ranks)

    def launch(self, path: Path | None) -> Launch:
        options = ("-launcher", "fork", "-hosts", "127.0.0.1")
        return Launch(options, self._variables | loading(path.absolute() if path else ""))

    def findings(
        self, runs: Sequence[tuple[Trial, Observed]], defaults: Observed, run: Callable[[list[Call], Launch], Observed]
    ) -> Iterator[Finding]:
        made = [
            (trial, call, self._branches[trial.path][call.collective].leaf(call), seen[call].notes)
            for trial, seen in runs
            for call in trial.calls
        ]
        forced = self._forced({(call, leaf) for _, call, leaf, _ in made}, run)
        for trial, call, leaf, notes in made:
            expected, untuned = forced[leaf][call].notes, defaults[call].notes
            rule = f"mpich.{_name(leaf)}" + (f"({','.join(leaf[1:])})" if leaf[1:] else "")
            ran = rule if notes == expected else "default" if notes == untuned else "something else"
            ranks = trial.rule_ranks.get(call.collective, call.ranks)
            yield Finding(call, ranks, rule, notes == expected, untuned != expected, ran)

    def _trial(self, path: Path, calls: list[Call], rule_ranks: Mapping[str, int]) -> Trial:
        return Trial(path, calls, lambda call: self._branches[path][call.collective].pick(call), rule_ranks)

    def _forced(
        self, wanted: set[tuple[Call, Leaf]], run: Callable[[list[Call], Launch], Observed]
    ) -> dict[Leaf, Observed]:
        """A launch forces one algorithm of each collective. One that calls other collectives gets a launch alone."""
        launches: dict[tuple[str, int], dict[str, Leaf]] = {}
        for collective in LEAVES:
            leaves = sorted({leaf for call, leaf in wanted if call.collective == collective})
            for number, leaf in enumerate(leaves):
                launches.setdefault((collective if _name(leaf) == "smp" else "", number), {})[collective] = leaf
        found: dict[Leaf, Observed] = {}
        for chosen in launches.values():
            options, forcing = self.launch(None)
            for collective, leaf in chosen.items():
                settings = dict(key.partition("=")[::2] for key in leaf[1:])
                forcing = {**forcing, **forcing_leaf(collective, _name(leaf), settings)}
            calls = sorted(call for call, leaf in wanted if chosen.get(call.collective) == leaf)
            for call, seen in run(calls, Launch(options, forcing)).items():
                found.setdefault(chosen[call.collective], {})[call] = seen
        return found


def variables(nodes: int | None) -> dict[str, str]:
    """That many emulated nodes, or one for each rank. No message leaves this host."""
    layout = {"MPIR_CVAR_NUM_CLIQUES": str(nodes)} if nodes else {"MPIR_CVAR_NOLOCAL": "1"}
    if has_ucx():
        return layout | {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sysv,posix"}
    # Large messages too must be copied through shared memory, where the hooks see them.
    copied = {"MPIR_CVAR_CH4_XPMEM_ENABLE": "0", "MPIR_CVAR_CH4_CMA_ENABLE": "0"}
    return layout | copied | {"FI_PROVIDER": "tcp,sockets", "FI_SOCKETS_IFACE": "lo", "FI_TCP_IFACE": "lo"}


def _misfits(tree: Tree, installed: Base) -> Iterator[str]:
    """The algorithms of another version."""
    foreign = leaf_keys(tree) - leaf_keys(installed.tree)
    for collective, leaves in LEAVES.items():
        for name in (name for name in leaves if leaf_key(collective, name) in foreign):
            if why := lacks(collective, Label(f"mpich.{name}"), installed.version):
                yield f"{collective} mpich.{name}: {why}; export the table again for this library"


def _changes(branches: Branches, most: int) -> bool:
    counts = {most, *bounds(branches.tuned, "comm_size")}
    return any(branches.calls([ranks]) for ranks in counts if ranks > 1)


def _alike(ranks: int, counts: Sequence[int]) -> list[int]:
    """The largest count that is a power of two just if `ranks` is."""
    return [count for count in counts if (count.bit_count() == 1) == (ranks.bit_count() == 1)][-1:]


def _name(leaf: Leaf) -> str:
    return re.sub(r"algorithm=MPIR_\w+?_(intra|allcomm)_", "", leaf[0])
