"""What MPICH's trees can name, what each algorithm must be guarded by, and how they measure a message."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from simcore.algorithms.registry import resolve
from simcore.labels import Label
from sweeper.inputs.wording import version_text
from sweeper.libraries.assumptions import UNIFORM_TYPES, Flaw, Version
from sweeper.libraries.library import LibraryAlgorithm

Tree = dict[str, Any]
# A tree has no comments, and MPICH aborts on a key that it does not know, except inside a leaf.
COMMENT = "# "
_FIXED = "a tree cannot set its parameter"
# For a forced algorithm. Otherwise the ch4 device decides first, from its own trees.
FLAT = {"MPIR_CVAR_DEVICE_COLLECTIVES": "none"}
PLAIN = Label("mpich.ch4")
DEVICE_SUFFIX = ".ch4"  # The device's tree lies beside the generic one, under its name with this added.
LEAF_KEYS = ("algorithm=", "composition=")
# The collectives that the device splits by node, each with the composition that hands a call whole to the generic tree.
FLAT_COMPOSITIONS = {"allreduce": "beta", "barrier": "beta", "bcast": "gamma", "reduce": "gamma", "scan": "beta"}
_COMPOSITION_NUMBERS = {"ch4_alpha": "1", "ch4_beta": "2"}
# 4.0 cannot force a composition, and would silently time its own choice. It stops at a name that came with 4.1.
_NOT_ON_4_0 = {"MPIR_CVAR_ALLTOALL_INTRA_ALGORITHM": "k_brucks"}

# The key for a call's size. The total is the block times the rank count; the other collectives have no key that
# all ranks agree on.
SIZE_KEYS = dict.fromkeys(("allreduce", "alltoall", "bcast", "reduce"), "avg_msg_size") | dict.fromkeys(
    ("allgather", "allgatherv", "reduce_scatter", "reduce_scatter_block"), "total_msg_size"
)
SIZELESS = frozenset({"alltoallv", "barrier", "exscan", "gather", "gatherv", "scan", "scatter", "scatterv"})


class Guard(NamedTuple):
    """Two sibling keys. The one at index `holds` leads to the algorithm, and the other to the default."""

    keys: tuple[str, str]
    holds: int = 0


COMMUTATIVE = Guard(("is_commutative=yes", "is_commutative=no"))
BUILT_IN = Guard(("is_op_built_in=yes", "is_op_built_in=no"))
ENOUGH_ELEMENTS = Guard(("count<pow2", "count=any"), holds=1)
POWER_OF_TWO = Guard(("comm_size=pow2", "comm_size=any"))
EQUAL_BLOCKS = Guard(("is_block_regular=yes", "is_block_regular=no"))
PARENT = Guard(("comm_hierarchy=parent", "comm_hierarchy=any"))
CONSECUTIVE = Guard(("is_node_consecutive=yes", "is_node_consecutive=no"))
NOT_IN_PLACE = Guard(("is_sendbuf_inplace=yes", "is_sendbuf_inplace=no"), holds=1)


class Setting(NamedTuple):
    """A key inside a leaf. A leaf must give it, because MPICH has no default for it there."""

    variable: str  # What sets it for a forced algorithm, after MPIR_CVAR_<COLLECTIVE>_.
    value: str  # A constant, or one of our parameters in braces.


@dataclass(frozen=True)
class Leaf(LibraryAlgorithm):
    """An algorithm as a tree names it. Its `flaws` are those that no key of a tree can guard against."""

    guards: tuple[Guard, ...] = ()
    settings: Mapping[str, Setting] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)  # For parameters that only a forced algorithm can get.


def _radix(stem: str) -> dict[str, Setting]:
    return {"k": Setting(f"{stem}_KVAL", "{radix}")}


_PLAIN, _SMP = Leaf(), Leaf(needs_shared_nodes=True)
_LAYOUTS = Flaw("mixed, offset or interleaved datatypes", UNIFORM_TYPES)
_GAPS = Flaw("datatypes with gaps")
_MIXED = Flaw("ranks that describe their data differently", UNIFORM_TYPES)
_FLOATS = Flaw("sums of floats, which differ between ranks", above=("radix", 2), until=(4, 1, 2))
_LONG_DOUBLES = Flaw("MPI_LONG_DOUBLE_INT", above=("radix", 2), until=(5, 0))
_IN_PLACE = Flaw("MPI_IN_PLACE at some roots, or a rank 0 that is alone on its node", until=(4, 1, 3))
# OFI's set-up has an allreduce that asks the generic tree, before the device is ready for the steps within a node.
_AT_START = Flaw("MPI_Init in a build that uses libfabric", until=(5, 0))
# Before 4.3, a tree names these by their place here. A forced algorithm takes the name in all versions.
TREE_TYPES = ("kary", "knomial_1")
_RECEXCH = _radix("RECEXCH") | {"single_phase_recv": Setting("RECEXCH_SINGLE_PHASE_RECV", "0")}
# The kinds of tree that a forced algorithm builds, and that the catalogue therefore times.
_TREE = {"tree_type": Setting("TREE_TYPE", "knomial_1")} | _radix("TREE")
_CHUNKS = {"chunk_size": Setting("TREE_PIPELINE_CHUNK_SIZE", "{segment}")}
_BCAST_TREE = _TREE | {"tree_type": Setting("TREE_TYPE", "kary"), "is_non_blocking": Setting("IS_NON_BLOCKING", "1")}
_PIPELINED_TREE = _BCAST_TREE | _CHUNKS | {"recv_pre_posted": Setting("RECV_PRE_POST", "0")}
_ALLREDUCE_TREE = _TREE | _CHUNKS | {"buffer_per_child": Setting("TREE_BUFFER_PER_CHILD", "0")}
_MULTIPLYING = _radix("RECURSIVE_MULTIPLYING")
_LARGE_RADIX = {"large_radix": "REDUCE_INTRANODE_TREE_KVAL_LARGE"}
_SCATTERED = Leaf(variables={"requests": "ALLTOALL_THROTTLE"})
_ALLGATHERS = {"brucks": _PLAIN, "ring": _PLAIN, "recursive_doubling": Leaf((POWER_OF_TWO,))}
_SCATTERING = {"recursive_doubling": _PLAIN, "recursive_halving": Leaf((COMMUTATIVE,))}

LEAVES: dict[str, dict[str, Leaf]] = {
    "allgather": {
        **_ALLGATHERS,
        "k_brucks": Leaf((), _radix("BRUCKS"), since=(4, 1), flaws=(_LAYOUTS,)),
        "recexch_doubling": Leaf((), _RECEXCH, since=(4, 2), flaws=(_LAYOUTS,)),
        "recexch_halving": Leaf((), _RECEXCH, since=(4, 2), flaws=(_LAYOUTS,)),
    },
    "allgatherv": _ALLGATHERS | {"ring": Leaf(flaws=(_MIXED,), variables={"segment": "ALLGATHERV_PIPELINE_MSG_SIZE"})},
    "allreduce": {
        "recursive_doubling": _PLAIN,
        "reduce_scatter_allgather": Leaf((BUILT_IN, ENOUGH_ELEMENTS)),
        "smp": Leaf((COMMUTATIVE,), needs_shared_nodes=True, flaws=(_AT_START,)),
        # These mislay offset or interleaved datatypes, which only a user's operation can have.
        "ring": Leaf((BUILT_IN,), since=(4, 1)),
        "k_reduce_scatter_allgather": Leaf((BUILT_IN,), _RECEXCH, since=(4, 1)),
        "recexch": Leaf((BUILT_IN,), _RECEXCH, since=(4, 1), flaws=(_FLOATS,)),
        "tree": Leaf((BUILT_IN,), _ALLREDUCE_TREE, since=(4, 1)),
        "recursive_multiplying": Leaf((BUILT_IN,), _MULTIPLYING, since=(4, 3), flaws=(_LONG_DOUBLES,)),
    },
    "alltoall": {
        "pairwise": _PLAIN,
        "scattered": _SCATTERED,
        "brucks": Leaf(flaws=(Flaw("large blocks of structs", UNIFORM_TYPES),)),
        "k_brucks": Leaf((), _radix("BRUCKS"), since=(4, 1), flaws=(_LAYOUTS,)),
    },
    "alltoallv": {"scattered": _SCATTERED},
    "barrier": {
        "dissemination": Leaf(until=(4, 1)),
        "k_dissemination": Leaf((), _radix("DISSEM"), since=(4, 1)),
        "recexch": Leaf((), _RECEXCH, since=(4, 1)),
        "smp": _SMP,
    },
    "bcast": {
        **dict.fromkeys(("binomial", "scatter_recursive_doubling_allgather", "scatter_ring_allgather"), _PLAIN),
        "smp": _SMP,
        **dict.fromkeys(("ch4_alpha", "ch4_beta"), Leaf((PARENT,), node_aware=True)),
        # 4.1.0 to 4.1.2 have these too, but read a tree's `is_non_blocking` into `k`, and crash.
        "tree": Leaf((), _BCAST_TREE, since=(4, 1, 3)),
        "pipelined_tree": Leaf((), _PIPELINED_TREE, since=(4, 1, 3)),
    },
    "exscan": {"recursive_doubling": _PLAIN},
    "gather": {"binomial": _PLAIN},
    "reduce": {
        "binomial": _PLAIN,
        "reduce_scatter_gather": Leaf((BUILT_IN, ENOUGH_ELEMENTS)),
        "smp": Leaf((COMMUTATIVE,), needs_shared_nodes=True),
        # In shared memory, a datatype with an offset is mislaid, and not in the same calls by these two.
        "ch4_alpha": Leaf((PARENT, BUILT_IN), variables=_LARGE_RADIX, node_aware=True, flaws=(_IN_PLACE,)),
        "ch4_beta": Leaf((PARENT, BUILT_IN), variables=_LARGE_RADIX, node_aware=True),
    },
    "reduce_scatter": {
        **_SCATTERING,
        "pairwise": Leaf((COMMUTATIVE, EQUAL_BLOCKS)),  # In place, it copies a larger block onto itself.
        "noncommutative": Leaf((POWER_OF_TWO, EQUAL_BLOCKS), flaws=(_GAPS,)),
    },
    "reduce_scatter_block": {
        **_SCATTERING,
        "pairwise": Leaf((COMMUTATIVE,)),
        "noncommutative": Leaf((POWER_OF_TWO,), flaws=(_GAPS,)),
    },
    "scan": {"recursive_doubling": _PLAIN, "smp": Leaf((CONSECUTIVE,), needs_shared_nodes=True)},
    "scatter": {"binomial": _PLAIN},
}


def leaf_of(collective: str, label: Label) -> Leaf | None:
    return LEAVES.get(collective, {}).get(label.stem) if label.family == "mpich" else None


def renamed(label: Label, version: Version) -> Label:
    """From 4.1, the dissemination barrier of 4.0 has a new name, and a radix whose default is 2."""
    return Label("mpich.k_dissemination") if label == "mpich.dissemination" and version >= (4, 1) else label


def leaf_key(collective: str, name: str) -> str:
    if (composition := name.removeprefix("ch4_")) != name:
        return f"composition=MPIDI_{collective.capitalize()}_intra_composition_{composition}"
    return f"algorithm=MPIR_{collective.capitalize()}_intra_{name}"


def leaf_values(collective: str, label: Label) -> dict[str, str]:
    algorithm, parameters = resolve(collective, label)
    given = {"radix": 2, "segment": 0, **algorithm.parameters, **parameters}
    settings = (leaf_of(collective, label) or _PLAIN).settings
    return {key: setting.value.format(**given) for key, setting in settings.items()}


def lacks(collective: str, label: Label, version: Version) -> str | None:
    if label.name in ("mpich.default", PLAIN):
        return _FIXED if label.parameters else None
    if (leaf := leaf_of(collective, label)) is None:
        return "it is for MPI_IN_PLACE only" if label.name.endswith("replace") else "MPICH's trees have no such choice"
    if version < leaf.since:
        return f"it needs MPICH {version_text(leaf.since)}"
    if leaf.until and version >= leaf.until:
        return f"it is gone in MPICH {version_text(leaf.until)}"
    settable = {setting.value for setting in leaf.settings.values()}
    return None if settable >= {f"{{{parameter}}}" for parameter in label.parameters} else _FIXED


def forcing_leaf(collective: str, name: str, values: Mapping[str, str]) -> dict[str, str]:
    """The variables that force an algorithm, with its leaf's settings."""
    stem, settings = f"MPIR_CVAR_{collective.upper()}", LEAVES.get(collective, {}).get(name, _PLAIN).settings
    if name in _COMPOSITION_NUMBERS:
        return {f"{stem}_COMPOSITION": _COMPOSITION_NUMBERS[name], **_NOT_ON_4_0}
    if "tree_type" in values:
        names = {str(number): kind for number, kind in enumerate(TREE_TYPES)}
        values = {**values, "tree_type": names.get(values["tree_type"], values["tree_type"])}
    forced = {f"{stem}_{setting.variable}": values[key] for key, setting in settings.items() if key in values}
    return {**FLAT, f"{stem}_INTRA_ALGORITHM": name, **forced}


def loading(path: object) -> dict[str, str]:
    """The variables that load an exported file, and the device's tree beside it."""
    return {
        "MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE": str(path),
        "MPIR_CVAR_CH4_COLL_SELECTION_TUNING_JSON_FILE": f"{path}{DEVICE_SUFFIX}",
    }
