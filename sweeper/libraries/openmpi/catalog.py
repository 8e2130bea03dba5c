"""What Open MPI's rules files can name, and what they mean by a message size."""

from fractions import Fraction

from simcore.labels import Label
from sweeper.libraries.assumptions import COMMUTATIVE, UNIFORM_TYPES, Flaw

Version = tuple[int, ...]
LARGEST_INT = 2**31 - 1

# In the order of their ids, from 0.
COLLECTIVES = (
    *("allgather", "allgatherv", "allreduce", "alltoall", "alltoallv", "alltoallw", "barrier", "bcast", "exscan"),
    *("gather", "gatherv", "reduce", "reduce_scatter", "reduce_scatter_block", "scan", "scatter", "scatterv"),
)
# Open MPI's own names, in the order of their ids, from 1.
ALGORITHMS = {
    collective: tuple(names.split())
    for collective, names in {
        "allgather": "linear bruck recursive_doubling ring neighbor two_proc sparbit direct-messaging",
        "allgatherv": "default bruck ring neighbor two_proc sparbit",
        "allreduce": "basic_linear nonoverlapping recursive_doubling ring segmented_ring rabenseifner allgather_reduce",
        "alltoall": "linear pairwise modified_bruck linear_sync two_proc",
        "alltoallv": "basic_linear pairwise",
        "barrier": "linear double_ring recursive_doubling bruck two_proc tree",
        "bcast": "basic_linear chain pipeline split_binary_tree binary_tree binomial knomial scatter_allgather "
        "scatter_allgather_ring",
        "exscan": "linear recursive_doubling",
        "gather": "basic_linear binomial linear_sync",
        "reduce": "linear chain pipeline binary binomial in-order_binary rabenseifner knomial",
        "reduce_scatter": "non-overlapping recursive_halving ring butterfly",
        "reduce_scatter_block": "basic_linear recursive_doubling recursive_halving butterfly",
        "scan": "linear recursive_doubling",
        "scatter": "basic_linear binomial linear_nb",
    }.items()
}
_SINCE = {
    ("allgather", 7): (5, 0),
    ("allgatherv", 6): (5, 0),
    ("allgather", 8): (6, 0),
    ("allreduce", 7): (6, 0),
    ("reduce", 8): (6, 0),
}
# Rules do not look at the operation or the datatypes, as the built-in decision does.
_ORDER = Flaw("non-commutative operations", COMMUTATIVE)
_MIXED = Flaw("ranks that describe their data differently", UNIFORM_TYPES)
_SIDES = Flaw("a send type that differs from the receive type", UNIFORM_TYPES)
# These count a subtree's data in 32 bits, and a rule cannot keep large calls from them: see SIZELESS.
_HUGE = Flaw("a root's buffer of 4 GiB or more")
_FLAWS = {
    (collective, f"openmpi.{name}"): flaw
    for collective, names, flaw in [
        ("allgather", "linear", _MIXED),  # It calls bcast, whose default has that flaw at some sizes.
        ("allgather", "sparbit", _SIDES),
        ("allgatherv", "sparbit", _SIDES),
        ("allreduce", "ring segmented_ring", _ORDER),
        ("alltoall", "modified_bruck", _SIDES),
        ("bcast", "split_binary_tree scatter_allgather scatter_allgather_ring", _MIXED),
        ("gather", "binomial", _HUGE),
        ("reduce", "chain pipeline binary binomial knomial", _ORDER),
        # Open MPI's own tests fail the butterflies and recursive_doubling, though ours have not.
        ("reduce_scatter", "recursive_halving ring butterfly", _ORDER),
        ("reduce_scatter_block", "recursive_doubling butterfly", _ORDER),
        ("scatter", "binomial", _HUGE),
    ]
    for name in names.split()
}
# In place, it sends by the send count that MPI ignores. A call that gives 0 for that has size 0.
NOT_AT_SIZE_0 = {("allgather", "openmpi.sparbit")}
# Each rank works out a call's size from its send arguments, also where MPI ignores them. Ranks that disagree run
# different algorithms. allgatherv multiplies the send type's size by the receive counts.
SIZE_FLAWS = dict.fromkeys(("gather", "scatter"), Flaw("ranks that give 0 for a count that MPI ignores")) | {
    "allgather": Flaw("calls in place whose ranks give different send counts", UNIFORM_TYPES),
    "allgatherv": _MIXED,
}

TIMES_RANKS = frozenset({"allgather", "alltoall", "gather", "reduce_scatter", "reduce_scatter_block", "scatter"})
# No rule chooses by size: for gather and scatter see SIZE_FLAWS, and for the others Open MPI ignores the count.
SIZELESS = frozenset({"alltoallv", "barrier", "exscan", "gather", "scan", "scatter"})
# A rule has no column for these: they are MCA parameters of the whole job, with these defaults. Some builds have
# others, so a table that uses the algorithm always sets its parameter.
JOB_WIDE = {
    ("bcast", "openmpi.knomial", "radix"): ("coll_tuned_bcast_algorithm_knomial_radix", 4),
    ("scatter", "openmpi.linear_nb", "requests"): ("coll_tuned_scatter_algorithm_max_requests", 0),
}


def message_size(collective: str, ranks: int, size: int | Fraction, element_bytes: int) -> int:
    """What Open MPI compares with a rule's size, for a size as a sweep counts it."""
    if collective in ("alltoallv", "barrier"):
        return 0
    if collective in ("scan", "exscan"):
        return element_bytes * ranks
    return int(size * ranks if collective in TIMES_RANKS else size)


def name_of(collective: str, number: int) -> str:
    """The catalogue's name for an algorithm id."""
    own = ALGORITHMS[collective][number - 1] if number else "default"
    return "openmpi.gatherv_bcast" if number and own == "default" else f"openmpi.{own.replace('-', '_')}"


def number_of(collective: str, label: str) -> int | None:
    """The algorithm's id: 0 for the default, None if no rules file can name it."""
    names = [name_of(collective, number) for number in range(len(ALGORITHMS.get(collective, ())) + 1)]
    name = Label(label).name
    return names.index(name) if name in names else None


def job_settings(collective: str, label: str) -> tuple[tuple[str, int], ...] | None:
    """The MCA parameters that the label changes for the whole job; None if its algorithm depends on none."""
    name, parameters = Label(label).parts()
    own = {key: flag for (*owner, key), flag in JOB_WIDE.items() if owner == [collective, name]}
    return tuple((flag, parameters[key]) for key, (flag, _) in own.items() if key in parameters) if own else None


def has_requests_column(version: Version) -> bool:
    return version >= (5, 0, 7) or (4, 1, 8) <= version < (5,)


def lacks(collective: str, label: str, version: Version) -> str | None:
    """Why a rules file for this version cannot name the algorithm, if it cannot."""
    if (number := number_of(collective, label)) is None:
        return "Open MPI's rules files cannot name it"
    if version < (since := _SINCE.get((collective, number), (0, 0))):
        return f"it needs Open MPI {since[0]}.{since[1]}"
    name, parameters = Label(label).parts()
    if (
        parameters.get("requests")
        and (collective, name, "requests") not in JOB_WIDE
        and not has_requests_column(version)
    ):
        return "a rule can set requests only from Open MPI 4.1.8 and 5.0.7"
    return None


def flaw(collective: str, label: str, version: Version) -> Flaw | None:
    """The legal calls that a rule for the algorithm breaks. Tests hold this to the real library."""
    name, parameters = Label(label).parts()
    if collective in ("bcast", "gather") and parameters.get("segment"):  # A segment is a number of whole elements.
        return _MIXED
    return _FLAWS.get((collective, name))


def has_other_default(collective: str, ranks_per_node: int, version: Version) -> bool:
    """Whether the built-in decision differs from the one that `openmpi.default` simulates."""
    return version >= (6, 1) and ranks_per_node == 1 and collective in ("allreduce", "bcast")
