"""What a user can promise about a program's calls, and the flaws of algorithms that such a promise makes harmless."""

from typing import NamedTuple

COMMUTATIVE, UNIFORM_TYPES = "commutative", "uniform-types"
ASSUMPTIONS = {
    COMMUTATIVE: "every reduction's operation commutes, and its datatype has no offset",
    UNIFORM_TYPES: "all ranks of a call that reduces nothing send and receive one datatype, a run of one basic type "
    "with no offset or interleaving",
}


class Flaw(NamedTuple):
    """The legal calls that go wrong."""

    calls: str
    assumption: str | None = None  # The one that rules those calls out, if one does.
