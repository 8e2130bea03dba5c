"""What MPICH's trees can name, what each algorithm must be guarded by, and how they measure a message."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from simcore.labels import Label
from sweeper.libraries.assumptions import UNIFORM_TYPES, Flaw
from sweeper.libraries.openmpi.catalog import Version
from sweeper.libraries.table import resolve

Tree = dict[str, Any]
# A tree has no comments, and MPICH aborts on a key that it does not know, except inside a leaf.
COMMENT = "# "

# The key for a call's size. The total is the block times the rank count; the other collectives have no key that
# all ranks agree on.
SIZE_KEYS = dict.fromkeys(("allreduce", "alltoall", "bcast", "reduce"), "avg_msg_size") | dict.fromkeys(
    ("allgather", "allgatherv", "reduce_scatter", "reduce_scatter_block"), "total_msg_size"
)
SIZELESS = frozenset({"alltoallv", "barrier", "exscan", "gather", "gatherv", "scan", "scatter", "scatterv"})


class Guard(NamedTuple):
    """Two sibling keys, of which `holds` leads to the algorithm."""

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
    """A key inside a leaf. It has no default there."""

    variable: str  # What sets it for a forced algorithm, after MPIR_CVAR_<COLLECTIVE>_.
    value: str  # A constant, or one of our parameters in braces.


class Leaf(NamedTuple):
    guards: tuple[Guard, ...] = ()
    since: Version = ()
    settings: Mapping[str, Setting] = {}
    until: Version | None = None
    flaw: Flaw | None = None  # One that no key of a tree can guard against.


def _radix(stem: str) -> dict[str, Setting]:
    return {"k": Setting(f"{stem}_KVAL", "{radix}")}


_PLAIN = Leaf()
_LAYOUTS = Flaw("mixed, offset or interleaved datatypes", UNIFORM_TYPES)
_GAPS = Flaw("datatypes with gaps")
# Before 4.3, a tree names these by their place here. A forced algorithm takes the name in all versions.
TREE_TYPES = ("kary", "knomial_1")
_RECEXCH = _radix("RECEXCH") | {"single_phase_recv": Setting("RECEXCH_SINGLE_PHASE_RECV", "0")}
# The kinds of tree that a forced algorithm builds, and that the catalogue therefore times.
_TREE = {"tree_type": Setting("TREE_TYPE", "knomial_1")} | _radix("TREE")
_CHUNKS = {"chunk_size": Setting("TREE_PIPELINE_CHUNK_SIZE", "{segment}")}
_BCAST_TREE = _TREE | {"tree_type": Setting("TREE_TYPE", "kary"), "is_non_blocking": Setting("IS_NON_BLOCKING", "1")}
_ALLGATHERS = {"brucks": _PLAIN, "ring": _PLAIN, "recursive_doubling": Leaf((POWER_OF_TWO,))}
_SCATTERING = {"recursive_doubling": _PLAIN, "recursive_halving": Leaf((COMMUTATIVE,))}

LEAVES: dict[str, dict[str, Leaf]] = {
    "allgather": {
        **_ALLGATHERS,
        "k_brucks": Leaf((), (4, 1), _radix("BRUCKS"), flaw=_LAYOUTS),
        "recexch_doubling": Leaf((), (4, 2), _RECEXCH, flaw=_LAYOUTS),
        "recexch_halving": Leaf((), (4, 2), _RECEXCH, flaw=_LAYOUTS),
    },
    "allgatherv": _ALLGATHERS | {"ring": Leaf(flaw=Flaw("ranks that describe their data differently", UNIFORM_TYPES))},
    "allreduce": {
        "recursive_doubling": _PLAIN,
        "reduce_scatter_allgather": Leaf((BUILT_IN, ENOUGH_ELEMENTS)),
        "smp": Leaf((COMMUTATIVE,)),
        # These mislay offset or interleaved datatypes, which only a user's operation can have.
        "ring": Leaf((BUILT_IN,), (4, 1)),
        "k_reduce_scatter_allgather": Leaf((BUILT_IN,), (4, 1), _RECEXCH),
        "recexch": Leaf((BUILT_IN,), (4, 1), _RECEXCH),
        "tree": Leaf(
            (BUILT_IN,), (4, 1), _TREE | _CHUNKS | {"buffer_per_child": Setting("TREE_BUFFER_PER_CHILD", "0")}
        ),
        "recursive_multiplying": Leaf((BUILT_IN,), (4, 3), _radix("RECURSIVE_MULTIPLYING")),
    },
    "alltoall": {
        **dict.fromkeys(("pairwise", "scattered"), _PLAIN),
        "brucks": Leaf(flaw=Flaw("large blocks of structs", UNIFORM_TYPES)),
        "k_brucks": Leaf((), (4, 1), _radix("BRUCKS"), flaw=_LAYOUTS),
    },
    "alltoallv": {"scattered": _PLAIN},
    "barrier": {
        "dissemination": Leaf(until=(4, 1)),
        "k_dissemination": Leaf((), (4, 1), _radix("DISSEM")),
        "recexch": Leaf((), (4, 1), _RECEXCH),
        "smp": _PLAIN,
    },
    "bcast": {
        **dict.fromkeys(("binomial", "scatter_recursive_doubling_allgather", "scatter_ring_allgather", "smp"), _PLAIN),
        # 4.1.0 to 4.1.2 have these too, but read a tree's `is_non_blocking` into `k`, and crash.
        "tree": Leaf((), (4, 1, 3), _BCAST_TREE),
        "pipelined_tree": Leaf(
            (), (4, 1, 3), _BCAST_TREE | _CHUNKS | {"recv_pre_posted": Setting("RECV_PRE_POST", "0")}
        ),
    },
    "exscan": {"recursive_doubling": _PLAIN},
    "gather": {"binomial": _PLAIN},
    "reduce": {
        "binomial": _PLAIN,
        "reduce_scatter_gather": Leaf((BUILT_IN, ENOUGH_ELEMENTS)),
        "smp": Leaf((COMMUTATIVE,)),
    },
    "reduce_scatter": {
        **_SCATTERING,
        "pairwise": Leaf((COMMUTATIVE, EQUAL_BLOCKS)),  # In place, it copies a larger block onto itself.
        "noncommutative": Leaf((POWER_OF_TWO, EQUAL_BLOCKS), flaw=_GAPS),
    },
    "reduce_scatter_block": {
        **_SCATTERING,
        "pairwise": Leaf((COMMUTATIVE,)),
        "noncommutative": Leaf((POWER_OF_TWO,), flaw=_GAPS),
    },
    "scan": {"recursive_doubling": _PLAIN, "smp": Leaf((CONSECUTIVE,))},
    "scatter": {"binomial": _PLAIN},
}


def leaf_of(collective: str, label: str) -> tuple[str, Leaf | None]:
    name = Label(label).name.removeprefix("mpich.")
    return name, LEAVES.get(collective, {}).get(name)


def leaf_key(collective: str, name: str) -> str:
    return f"algorithm=MPIR_{collective.capitalize()}_intra_{name}"


def leaf_values(collective: str, label: str) -> dict[str, str]:
    algorithm, parameters = resolve(collective, label)
    given = {"radix": 2, "segment": 0, **algorithm.parameters, **parameters}
    settings = (leaf_of(collective, label)[1] or _PLAIN).settings
    return {key: setting.value.format(**given) for key, setting in settings.items()}


def spelled(values: Mapping[str, str], version: Version) -> dict[str, str]:
    """A leaf's settings as this version's tree must give them."""
    numbered = version < (4, 3) and "tree_type" in values
    return {**values, "tree_type": str(TREE_TYPES.index(values["tree_type"]))} if numbered else dict(values)


def flaw(collective: str, label: str, version: Version) -> Flaw | None:
    """The legal calls that a guarded leaf still breaks. Tests hold this to the real library."""
    name, leaf = leaf_of(collective, label)
    if collective == "allreduce" and Label(label).parameters.get("radix", 2) > 2:
        if name == "recexch" and version < (4, 1, 2):
            return Flaw("sums of floats, which differ between ranks")
        if name == "recursive_multiplying" and version < (5, 0):
            return Flaw("MPI_LONG_DOUBLE_INT")
    return leaf.flaw if leaf else None


def lacks(collective: str, label: str, version: Version) -> str | None:
    """Why a tree for this version cannot name the algorithm, if it cannot."""
    name, leaf = leaf_of(collective, label)
    if name == "default":
        return None
    if leaf is None:
        return "it is for MPI_IN_PLACE only" if name.endswith("replace") else "MPICH's trees have no such choice"
    if version < leaf.since:
        return f"it needs MPICH {'.'.join(map(str, leaf.since))}"
    if leaf.until and version >= leaf.until:
        return f"it is gone in MPICH {leaf.until[0]}.{leaf.until[1]}"
    settable = {setting.value for setting in leaf.settings.values()}
    if any(f"{{{parameter}}}" not in settable for parameter in Label(label).parameters):
        return "a tree cannot set its parameter"
    return None
