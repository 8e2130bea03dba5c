"""Verifies a tree: follows each call through it, and compares MPICH's messages with those of the forced algorithm."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from simcore.labels import Label
from sweeper.libraries import checks
from sweeper.libraries.checks import Call, FileCheck, Finding, Job, Made, Run, Seen, Trial
from sweeper.libraries.launching import Launch
from sweeper.libraries.mpich.algorithms import FLAT, LEAVES, Tree, forcing_leaf, lacks, leaf_key, loading
from sweeper.libraries.mpich.base import Base, find_base, has_ucx, leaf_keys
from sweeper.libraries.mpich.branch import BOUND, LARGEST
from sweeper.libraries.mpich.tree import INTRA, format_tree, movable
from sweeper.libraries.table import Rule, Table

Leaf = tuple[str, ...]  # Its key, and then its settings.
_GENERIC_ONLY = FLAT | {"MPIR_CVAR_CH4_COLL_SELECTION_TUNING_JSON_FILE": ""}


def _meets(key: str, call: Call, nodes: int | None) -> bool:
    """Whether a call on an intra-communicator takes a key. Its ranks are dealt to `nodes`, or each has a node."""
    ranks, total = call.ranks, call.size * call.ranks
    count = total if call.collective in ("allgatherv", "reduce_scatter") else call.size
    numbers = {"comm_size": ranks, "avg_msg_size": call.size, "total_msg_size": total, "count": count}
    numbers["comm_avg_ppn"] = -(-ranks // (nodes or ranks))
    if (bound := BOUND.fullmatch(key)) and bound[1] in numbers:
        return int(bound[3]) <= LARGEST and numbers[bound[1]] < int(bound[3]) + (bound[2] == "<=")
    flags = {
        "is_commutative": call.commutative,
        "is_op_built_in": call.commutative and call.datatype in ("bytes", "pairs", "floats"),
        "is_block_regular": not call.uneven,
        "is_sendbuf_inplace": call.in_place,
        "is_multi_threaded": False,
        "is_node_consecutive": nodes == 1,
    }
    true = {f"{name}={'yes' if value else 'no'}" for name, value in flags.items()}
    true |= {INTRA, "any", f"comm_hierarchy={'parent' if nodes else 'flat'}"}
    true |= {"comm_size=pow2"} if ranks.bit_count() == 1 else set()
    true |= {"count<pow2"} if count < 1 << ranks.bit_length() - 1 else set()
    return key in true or key.endswith("=any")


def follow(branch: Tree, call: Call, nodes: int | None) -> Leaf:
    """The leaf that the call reaches in a `movable` branch. It is empty if the call falls off the tree."""
    while key := next((key for key in branch if key.startswith("algorithm=") or _meets(key, call, nodes)), None):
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
    """The branch with its bounds on the rank count decided as they are for a communicator of `ranks`."""
    decided: Tree = {}
    for key, inner in branch.items():
        if not ((bound := BOUND.fullmatch(key)) and bound[1] == "comm_size"):
            decided[key] = _decided_for(inner, ranks)
        elif ranks <= int(bound[3]):
            return decided | {"comm_size=any": _decided_for(inner, ranks)}
    return decided


class Branches(NamedTuple):
    """One collective's branch in the file, and its branch in the library's built-in tree."""

    collective: str
    tuned: Tree
    base: Tree
    nodes: int | None = None

    def as_if(self, ranks: int) -> "Branches":
        return self._replace(tuned=_decided_for(self.tuned, ranks), base=_decided_for(self.base, ranks))

    def pick(self, call: Call) -> Leaf | None:
        leaf = follow(self.tuned, call, self.nodes)
        return None if leaf == follow(self.base, call, self.nodes) else leaf

    def thresholds(self, ranks: int) -> set[int]:
        both = (self.as_if(ranks).tuned, self.base)
        sizes = {size for branch in both for name in ("avg_msg_size", "count") for size in bounds(branch, name)}
        totals = {-(-size // ranks) for branch in both for size in bounds(branch, "total_msg_size")}
        return {*sizes, *totals, 1 << ranks.bit_length() - 1}

    def calls(self, counts: Sequence[int]) -> list[Call]:
        return checks.around_thresholds(self.collective, counts, self.thresholds, self.pick)

    def differ(self, most: int) -> bool:
        """Whether the file changes any call, on `most` ranks or at one of its bounds on the rank count."""
        return any(self.calls([ranks]) for ranks in {most, *bounds(self.tuned, "comm_size")} if ranks > 1)

    def picks(self) -> Iterator[Label]:
        """The algorithms that the file picks where the library would not, on any rank count and size."""
        starts = {2, *bounds(self.tuned, "comm_size")}
        counts = {count for start in starts for count in (start, start + 1, 1 << start.bit_length()) if count > 1}
        leaves = (self.pick(call) for ranks in sorted(counts) for call in self.calls([ranks]))
        for leaf in dict.fromkeys(filter(None, leaves)):
            radix = re.search(r" k=(\d{1,9})\b", " ".join(leaf))
            yield Label.of(f"mpich.{_name(leaf)}", {"radix": int(radix[1])} if radix else {})


class TreeCheck(FileCheck):
    def __init__(self, path: Path, tree: Tree, job: Job) -> None:
        self._path, self._tree, self._job, installed, ucx = path, tree, job, find_base(), has_ucx()
        self.hooks = Path(__file__).with_name("hooks_ucx.c" if ucx else "hooks_shm.c")
        self.misfits = list(_misfits(tree, installed))
        self.has_rules, self.can_run = tree != installed.tree, not self.misfits
        keys = {name: f"collective={name}" for name in LEAVES}
        apart = [Branches(name, movable(tree[key]), movable(installed.tree[key])) for name, key in keys.items()]
        # Rules that use nodes, and those beside them, apply only where ranks share a node.
        shared_nodes = not any(branches.differ(job.ranks) for branches in apart)
        self._nodes = 2 if shared_nodes else None if ucx else 1
        self._variables = variables(self._nodes)
        self._branches = {path: {branches.collective: branches._replace(nodes=self._nodes) for branches in apart}}
        picks = {name: tuple(map(Rule, branches.picks())) for name, branches in self._branches[path].items()}
        self.table = Table(picks, "mpich")

    def trials(self) -> Iterator[Trial]:
        """In each copy, every communicator takes one block of rules for more ranks than the job has."""
        branches, most = self._branches[self._path], self._job.ranks
        counts = range(3 if self._nodes == 2 else 2, most + 1)
        yield self._trial(self._path, [call for branch in branches.values() for call in branch.calls(counts)], {})
        far = {
            name: [
                ranks
                for ranks in sorted({*bounds(branch.tuned, "comm_size")})
                if ranks > most and branch.calls([ranks])
            ]
            for name, branch in branches.items()
        }
        for path, ranks in checks.copies(far, self._job.folder):
            self._branches[path] = moved = {name: branches[name].as_if(ranks[name]) for name in ranks}
            path.write_text(format_tree(self._tree | {f"collective={name}": moved[name].tuned for name in moved}))
            calls = [call for name in moved for call in moved[name].calls(_alike(ranks[name], counts))]
            yield self._trial(path, calls, ranks)

    def launch(self, path: Path | None) -> Launch:
        options = ("-launcher", "fork", "-hosts", "127.0.0.1")
        return Launch(options, self._variables | loading(path.absolute() if path else "") | _GENERIC_ONLY)

    def findings(self, made: Sequence[Made], run: Run) -> Iterator[Finding]:
        leaves = [
            (call, follow(self._branches[trial.path][call.collective].tuned, call, self._nodes))
            for trial, call, *_ in made
        ]
        forced = self._forced(set(leaves), run)
        for (trial, call, seen, default), (_, leaf) in zip(made, leaves, strict=True):
            expected, rule = (
                forced[call, leaf],
                f"mpich.{_name(leaf)}" + (f"({','.join(leaf[1:])})" if leaf[1:] else ""),
            )
            ran = {default.notes: "default", expected.notes: rule}.get(seen.notes, "something else")
            ranks = trial.rule_ranks.get(call.collective, call.ranks)
            yield Finding(call, ranks, rule, seen.notes == expected.notes, default.notes != expected.notes, ran)

    def _trial(self, path: Path, calls: list[Call], rule_ranks: Mapping[str, int]) -> Trial:
        return Trial(path, calls, lambda call: self._branches[path][call.collective].pick(call), rule_ranks)

    def _forced(self, wanted: set[tuple[Call, Leaf]], run: Run) -> dict[tuple[Call, Leaf], Seen]:
        """Runs each call with its leaf's algorithm forced.

        A launch forces one algorithm of each collective. One that calls other collectives gets a launch alone.
        """
        launches: dict[tuple[str, int], dict[str, Leaf]] = {}
        for collective in LEAVES:
            leaves = sorted({leaf for call, leaf in wanted if call.collective == collective})
            for number, leaf in enumerate(leaves):
                launches.setdefault((collective if _name(leaf) == "smp" else "", number), {})[collective] = leaf
        found = {}
        for chosen in launches.values():
            options, forcing = self.launch(None)
            for collective, leaf in chosen.items():
                settings = dict(key.partition("=")[::2] for key in leaf[1:])
                forcing = {**forcing, **forcing_leaf(collective, _name(leaf), settings)}
            calls = sorted(call for call, leaf in wanted if chosen.get(call.collective) == leaf)
            for call, seen in run(calls, Launch(options, forcing)).items():
                found[call, chosen[call.collective]] = seen
        return found


def variables(nodes: int | None) -> dict[str, str]:
    """The environment that emulates `nodes` nodes, or one for each rank. No message leaves this host."""
    layout = {"MPIR_CVAR_NUM_CLIQUES": str(nodes)} if nodes else {"MPIR_CVAR_NOLOCAL": "1"}
    if has_ucx():
        return layout | {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sysv,posix"}
    # Large messages too must be copied through shared memory, where the hooks see them.
    copied = {"MPIR_CVAR_CH4_XPMEM_ENABLE": "0", "MPIR_CVAR_CH4_CMA_ENABLE": "0"}
    return layout | copied | {"FI_PROVIDER": "tcp,sockets", "FI_SOCKETS_IFACE": "lo", "FI_TCP_IFACE": "lo"}


def _misfits(tree: Tree, installed: Base) -> Iterator[str]:
    """A sentence for each algorithm in the file that the installed release lacks."""
    foreign = leaf_keys(tree) - leaf_keys(installed.tree)
    for collective, leaves in LEAVES.items():
        for name in (name for name in leaves if leaf_key(collective, name) in foreign):
            if why := lacks(collective, Label(f"mpich.{name}"), installed.version):
                yield f"{collective} mpich.{name}: {why}; export the table again for this library"


def _alike(ranks: int, counts: Sequence[int]) -> list[int]:
    """The largest of the counts that is a power of two if `ranks` is one, and is none otherwise."""
    return [count for count in counts if (count.bit_count() == 1) == (ranks.bit_count() == 1)][-1:]


def _name(leaf: Leaf) -> str:
    return re.sub(r"algorithm=MPIR_\w+?_(intra|allcomm)_", "", leaf[0])
