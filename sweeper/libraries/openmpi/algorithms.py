"""What the rules files of Open MPI's `coll/tuned` and `coll/han` can name, and what they mean by a message size."""

from dataclasses import dataclass, replace

from simcore.labels import Label
from sweeper.libraries.assumptions import COMMUTATIVE, UNIFORM_TYPES, Flaw, Version
from sweeper.libraries.library import JobWide, LibraryAlgorithm
from sweeper.libraries.table import Measure

LARGEST_INT = 2**31 - 1

# In the order of their ids, from 0.
COLLECTIVES = (
    *("allgather", "allgatherv", "allreduce", "alltoall", "alltoallv", "alltoallw", "barrier", "bcast", "exscan"),
    *("gather", "gatherv", "reduce", "reduce_scatter", "reduce_scatter_block", "scan", "scatter", "scatterv"),
)
TIMES_RANKS = ("allgather", "alltoall", "gather", "reduce_scatter", "reduce_scatter_block", "scatter")
MEASURES: dict[str, Measure] = dict.fromkeys(TIMES_RANKS, "total")
MEASURES |= {"alltoallv": "nothing", "barrier": "nothing", "exscan": "elements", "scan": "elements"}
# No rule chooses by size: for gather and scatter see SIZE_FLAWS, and for the others Open MPI ignores the count.
SIZELESS = frozenset({"alltoallv", "barrier", "exscan", "gather", "scan", "scatter"})

# Rules do not look at the operation or the datatypes, as the built-in decision does.
_ORDER = Flaw("non-commutative operations", COMMUTATIVE)
_MIXED = Flaw("ranks that describe their data differently", UNIFORM_TYPES)
_SEGMENTS = _MIXED._replace(above=("segment", 0))  # A segment is a number of whole elements.
_SIDES = Flaw("a send type that differs from the receive type", UNIFORM_TYPES)
_OFFSET = Flaw("datatypes with an offset", COMMUTATIVE)
# These count a subtree's data in 32 bits, and a rule cannot keep large calls from them: see SIZELESS.
_HUGE = Flaw("a root's buffer of 4 GiB or more")

# Each rank works out a call's size from its send arguments, also where MPI ignores them. Ranks that disagree run
# different algorithms. allgatherv multiplies the send type's size by the receive counts.
SIZE_FLAWS = dict.fromkeys(("gather", "scatter"), Flaw("ranks that give 0 for a count that MPI ignores")) | {
    "allgather": Flaw("calls in place whose ranks give different send counts", UNIFORM_TYPES),
    "allgatherv": _MIXED,
}


@dataclass(frozen=True)
class Tuned(LibraryAlgorithm):
    """An algorithm of `coll/tuned`. Its id is its position in `ALGORITHMS[collective]`, counted from 1."""

    functions: str = ""  # What can follow ompi_coll_base_<collective>_intra_ in its function's name, if not our stem.
    json_name: str = ""  # If it is not our stem.
    most_ranks: int | None = None


_PLAIN = Tuned()
_LINEAR = Tuned("linear basic_linear")
_BRUCK = Tuned("bruck k_bruck")
_DOUBLING = Tuned("recursivedoubling")
_HALVING = Tuned("recursivehalving basic_recursivehalving")
_RABENSEIFNER = Tuned("redscat_allgather redscat_gather")
_TWO_PROC = Tuned("two_procs", most_ranks=2)
_VIA_REDUCE = Tuned(flaws=(Flaw("offset or interleaved datatypes", since=(5, 0)),))  # Their reduce then goes to han.
_ORDERED, _SEGMENTED = Tuned(flaws=(_ORDER,)), Tuned(flaws=(_SEGMENTS,))

ALGORITHMS: dict[str, dict[str, Tuned]] = {
    "allgather": {
        "linear": replace(_LINEAR, flaws=(_MIXED,)),  # It calls bcast, whose default has that flaw at some sizes.
        "bruck": replace(_BRUCK, json_name="bruck-k-fanout"),
        "recursive_doubling": _DOUBLING,
        "ring": _PLAIN,
        "neighbor": Tuned("neighborexchange"),
        "two_proc": _TWO_PROC,
        # In place, it sends by the send count that MPI ignores. A call that gives 0 for that has size 0.
        "sparbit": Tuned(since=(5, 0), flaws=(_SIDES,), flaw_at_size_0=Flaw("calls in place")),
        "direct_messaging": Tuned(json_name="direct-messaging", since=(6, 0)),
    },
    "allgatherv": {
        "gatherv_bcast": Tuned("basic_default", "default"),
        "bruck": _BRUCK,
        "ring": _PLAIN,
        "neighbor": Tuned("neighborexchange"),
        "two_proc": _TWO_PROC,
        "sparbit": Tuned(since=(5, 0), flaws=(_SIDES,)),
    },
    "allreduce": {
        "basic_linear": _PLAIN,
        "nonoverlapping": _VIA_REDUCE,
        "recursive_doubling": _DOUBLING,
        "ring": _ORDERED,
        "segmented_ring": Tuned("ring_segmented", flaws=(_ORDER,)),
        "rabenseifner": _RABENSEIFNER,
        "allgather_reduce": Tuned(since=(6, 0)),
    },
    "alltoall": {
        "linear": _LINEAR,
        "pairwise": _PLAIN,
        "modified_bruck": Tuned("bruck", flaws=(_SIDES,)),
        "linear_sync": _PLAIN,
        "two_proc": _TWO_PROC,
    },
    "alltoallv": {"basic_linear": _PLAIN, "pairwise": _PLAIN},
    "barrier": {
        "linear": _LINEAR,
        "double_ring": Tuned("doublering"),
        "recursive_doubling": _DOUBLING,
        "bruck": _BRUCK,
        "two_proc": _TWO_PROC,
        "tree": _PLAIN,
    },
    "bcast": {
        **dict.fromkeys(("basic_linear", "chain", "pipeline"), _SEGMENTED),
        "split_binary_tree": Tuned("split_bintree", flaws=(_MIXED,)),
        "binary_tree": Tuned("bintree", flaws=(_SEGMENTS,)),
        "binomial": _SEGMENTED,
        "knomial": replace(_SEGMENTED, job_wide=JobWide("radix", "coll_tuned_bcast_algorithm_knomial_radix", 4)),
        **dict.fromkeys(("scatter_allgather", "scatter_allgather_ring"), Tuned(flaws=(_MIXED,))),
    },
    "exscan": {"linear": _LINEAR, "recursive_doubling": _DOUBLING},
    "gather": {"basic_linear": _SEGMENTED, "binomial": Tuned(flaws=(_HUGE,)), "linear_sync": _SEGMENTED},
    "reduce": {
        "linear": _LINEAR,
        **dict.fromkeys(("chain", "pipeline", "binary", "binomial"), _ORDERED),
        "in_order_binary": Tuned(json_name="in-order_binary"),
        "rabenseifner": _RABENSEIFNER,
        "knomial": Tuned(since=(6, 0), flaws=(_ORDER,)),
    },
    # Open MPI's own tests fail the butterflies and recursive_doubling, though ours have not.
    "reduce_scatter": {
        "non_overlapping": replace(_VIA_REDUCE, functions="nonoverlapping", json_name="non-overlapping"),
        "recursive_halving": replace(_HALVING, flaws=(_ORDER,)),
        **dict.fromkeys(("ring", "butterfly"), _ORDERED),
    },
    "reduce_scatter_block": {
        "basic_linear": _VIA_REDUCE,
        "recursive_doubling": replace(_DOUBLING, flaws=(_ORDER,)),
        "recursive_halving": _HALVING,
        "butterfly": _ORDERED,
    },
    "scan": {"linear": _LINEAR, "recursive_doubling": _DOUBLING},
    "scatter": {
        "basic_linear": _PLAIN,
        "binomial": Tuned(flaws=(_HUGE,)),
        "linear_nb": Tuned(job_wide=JobWide("requests", "coll_tuned_scatter_algorithm_max_requests", 0)),
    },
}

HAN, HAN_SIMPLE = Label("openmpi.han"), Label("openmpi.han_simple")
HAN_TAKES = ("allreduce", "bcast", "reduce", "allgather", "barrier", "gather", "scatter")
HAN_TAKES_FROM_6 = (*HAN_TAKES, "alltoall", "alltoallv")
# Its steps give the whole message to tuned's own decision, which has these flaws. Its reduce overruns a buffer.
SIMPLE = {
    collective: LibraryAlgorithm(since=(5, 0), flaws=(flaw,), node_aware=True)
    for collective, flaw in {"allreduce": _OFFSET, "bcast": _MIXED, "reduce": _OFFSET}.items()
}
RECORDS: dict[str, dict[str, LibraryAlgorithm]] = {
    name: {**by_stem, **({HAN_SIMPLE.stem: SIMPLE[name]} if name in SIMPLE else {})}
    for name, by_stem in ALGORITHMS.items()
}


def names(collective: str) -> list[Label]:
    """Our name for each id. 0 is the default."""
    return [Label(f"openmpi.{stem}") for stem in ("default", *ALGORITHMS.get(collective, ()))]


def json_names(collective: str) -> list[str]:
    return ["ignore", *(algorithm.json_name or stem for stem, algorithm in ALGORITHMS[collective].items())]


def number_of(collective: str, label: Label) -> int | None:
    """The algorithm's id; None if no rules file can name it."""
    return names(collective).index(Label(label.name)) if label.name in names(collective) else None


def tuned(collective: str, label: Label) -> Tuned:
    return ALGORITHMS.get(collective, {}).get(label.stem, _PLAIN)


def has_requests_column(version: Version) -> bool:
    return version >= (5, 0, 7) or (4, 1, 8) <= version < (5,)


def lacks(collective: str, label: Label, version: Version) -> str | None:
    if label.name in (HAN, HAN_SIMPLE) and label.parameters:
        return "han's parameters hold for the whole job, and no rule can set them"
    if label == HAN:
        return "han runs it wherever no rule applies"
    if label == HAN_SIMPLE and collective in SIMPLE:
        return "han is off before Open MPI 5.0" if version < SIMPLE[collective].since else None
    if number_of(collective, label) is None:
        return "Open MPI's rules files cannot name it"
    if version < (since := tuned(collective, label).since):
        return f"it needs Open MPI {since[0]}.{since[1]}"
    if label.parameters.get("requests") and not tuned(collective, label).job_wide and not has_requests_column(version):
        return "a rule can set requests only from Open MPI 4.1.8 and 5.0.7"
    return None
