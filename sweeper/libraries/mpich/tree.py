"""Writes a table into a complete tree of MPICH's."""

import json
import re
from collections.abc import Sequence

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.libraries.assumptions import Version
from sweeper.libraries.mpich import algorithms
from sweeper.libraries.mpich.algorithms import SIZE_KEYS, Guard, Tree
from sweeper.libraries.table import ENDLESS, Block, Table, blocks

LARGEST = 2**31 - 1
INTRA = "comm_type=intra"
BOUND = re.compile(r"(\w+)(<=?)(\d+)")
_PAGE = 4096
# This branch is moved to the top and holds the header, because it has no rules and its algorithm has no settings.
_HEADED = "collective=gatherv"


def patched(table: Table, base: Tree, version: Version, header: Sequence[str] = ()) -> str:
    """Wherever no rule applies or a guard fails, the base's own branch decides."""
    tree = dict(base)
    for collective, rules in table.rules.items():
        for rule in rules:
            if reason := algorithms.lacks(collective, _renamed(rule.algorithm, version), version):
                raise InputError(f"{collective} {rule.algorithm}: {reason}; choose another algorithm or `base=`")
        if table.changes(collective):
            branches = base[f"collective={collective}"]
            # The scans exist on intra-communicators only, so their trees do not ask.
            ruled = _branch(table, collective, movable(branches.get(INTRA, branches)), version)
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


def _renamed(label: Label, version: Version) -> Label:
    """From 4.1, the dissemination barrier of 4.0 has a new name, and a radix whose default is 2."""
    return Label("mpich.k_dissemination") if label == "mpich.dissemination" and version >= (4, 1) else label


def format_tree(tree: Tree) -> str:
    text = json.dumps(tree, indent=1) + "\n"
    # MPICH maps the file and reads up to a zero byte, which a file of whole pages is not followed by.
    return text if len(text) % _PAGE else text + "\n"


def shaped(table: Table, collective: str) -> list[Block]:
    return blocks(table, collective, SIZE_KEYS.get(collective) == "total_msg_size")


def _branch(table: Table, collective: str, default: Tree, version: Version) -> Tree:
    branch = {}
    for block in shaped(table, collective):
        key = "comm_size=any" if block.ranks.last >= LARGEST else f"comm_size<={block.ranks.last}"
        branch[key] = _block(collective, block, default, version)
        if key == "comm_size=any":
            break
    return _guarded(branch, default, algorithms.PARENT) if table.shared_nodes_only else branch


def _block(collective: str, block: Block, default: Tree, version: Version) -> Tree:
    if len(block.steps) == 1:
        chain = _leaf(collective, block.steps[0].algorithm, default, version)
    elif collective not in SIZE_KEYS:
        raise InputError(f"in MPICH, rules for {collective} cannot depend on the size; drop those bounds")
    else:
        chain, key = {}, SIZE_KEYS[collective]
        for sizes, label in block.ranges():
            # Bounds are kept in 32 bits, and a larger one never matches.
            if sizes.first <= LARGEST:
                bound = "=any" if sizes.last == ENDLESS else f"<={min(sizes.last, LARGEST)}"
                chain[key + bound] = _leaf(collective, label, default, version)
        chain.setdefault(f"{key}=any", default)
    # This comes before the size, which a call in place need not give.
    in_place = collective.startswith("alltoall") and chain is not default
    return _guarded(chain, default, algorithms.NOT_IN_PLACE) if in_place else chain


def _leaf(collective: str, label: Label, default: Tree, version: Version) -> Tree:
    label = _renamed(label, version)
    if (leaf := algorithms.leaf_of(collective, label)) is None:
        return default
    values = algorithms.leaf_values(collective, label)
    if version < (4, 3) and "tree_type" in values:
        values["tree_type"] = str(algorithms.TREE_TYPES.index(values["tree_type"]))
    tree: Tree = {algorithms.leaf_key(collective, label.stem): {f"{key}={value}": {} for key, value in values.items()}}
    for guard in reversed(leaf.guards):
        tree = _guarded(tree, default, guard)
    return tree


def _guarded(tree: Tree, default: Tree, guard: Guard) -> Tree:
    return {key: tree if at == guard.holds else default for at, key in enumerate(guard.keys)}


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
