"""Writes a table into a complete tree of MPICH's."""

import json
from collections.abc import Sequence

from simcore.errors import InputError
from sweeper.libraries.assumptions import Version
from sweeper.libraries.blocks import READABLE_RANGES
from sweeper.libraries.mpich import algorithms
from sweeper.libraries.mpich.algorithms import Tree
from sweeper.libraries.mpich.branch import BOUND, Branch
from sweeper.libraries.table import Table

INTRA = "comm_type=intra"
_PAGE = 4096
# This branch is moved to the top and holds the header, because it has no rules and its algorithm has no settings.
_HEADED = "collective=gatherv"


def patched(table: Table, base: Tree, version: Version, header: Sequence[str] = (), device: bool = False) -> str:
    """The generic tree or the `device`'s. Wherever no rule applies or a guard fails, the base's own branch decides."""
    tree = dict(base)
    for collective, rules in table.rules.items():
        for rule in rules:
            if reason := algorithms.lacks(collective, algorithms.renamed(rule.algorithm, version), version):
                raise InputError(f"{collective} {rule.algorithm}: {reason}; choose another algorithm or `base=`")
        if table.changes(collective) and (collective in algorithms.FLAT_COMPOSITIONS or not device):
            branches = base[f"collective={collective}"]
            # The scans exist on intra-communicators only, so their trees do not ask.
            ruled = Branch(collective, movable(branches.get(INTRA, branches)), version, device).of(table)
            tree[f"collective={collective}"] = branches | {INTRA: ruled} if INTRA in branches else ruled
    if header:
        tree = {_HEADED: _commented(tree.pop(_HEADED), header), **tree}
    return format_tree(tree)


def _commented(branch: Tree, lines: Sequence[str]) -> Tree:
    """The branch with the lines as comments in its first leaf."""
    if (key := next(iter(branch), None)) is None:
        raise InputError(f"the base's {_HEADED} ends without an algorithm; give `base=` a complete tree")
    if key.startswith("algorithm="):
        return branch | {key: {algorithms.COMMENT + line: {} for line in lines} | branch[key]}
    return branch | {key: _commented(branch[key], lines)}


def format_tree(tree: Tree) -> str:
    terse = json.dumps(tree, separators=(",", ":"))
    text = (terse if terse.count("_intra_") > READABLE_RANGES else json.dumps(tree, indent=1)) + "\n"
    # MPICH maps the file and reads up to a zero byte, which a file of whole pages is not followed by.
    return text if len(text) % _PAGE else text + "\n"


def movable(tree: Tree, outermost: bool = True) -> Tree:
    """The tree with only `<=` bounds on the rank count, so that it decides the same wherever it is put.

    MPICH reads `comm_size<N` as `<=N` below any key that asks about the call and not the communicator.
    """
    moved: Tree = {}
    for key, inner in tree.items():
        outermost = outermost and key.startswith(("comm_", "is_node_consecutive"))
        if (bound := BOUND.fullmatch(key)) and bound.groups()[:2] == ("comm_size", "<"):
            key = f"comm_size<={int(bound[3]) - outermost}"
        moved.setdefault(key, movable(inner, outermost))
    return moved
