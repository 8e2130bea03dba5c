"""What a user can promise about a program's calls, and the flaws of algorithms that such a promise makes harmless."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from simcore.labels import Label
from sweeper.inputs.wording import some

Version = tuple[int, ...]

COMMUTATIVE, UNIFORM_TYPES = "commutative", "uniform-types"
ASSUMPTIONS = {
    COMMUTATIVE: "every reduction's operation commutes, and its datatype has no offset",
    UNIFORM_TYPES: "all ranks of a call that reduces nothing send and receive one datatype, a run of one basic type "
    "with no offset or interleaving",
}
_ASSUMES = re.compile(r'^(?:[^\S\n]|["#])*+Assumes:([^(\n]*)', re.MULTILINE)


class Flaw(NamedTuple):
    """Legal calls that go wrong under a rule. The tests hold each flaw to the real library."""

    calls: str
    assumption: str | None = None  # The promise that rules those calls out, if there is one.
    above: tuple[str, int] | None = None  # It shows only where this parameter is above this value.
    until: Version | None = None  # The release that fixed it.
    since: Version = ()

    def affects(self, label: Label, version: Version) -> bool:
        shows = not self.above or label.parameters.get(self.above[0], 0) > self.above[1]
        return shows and version >= self.since and not (self.until and version >= self.until)


class UnsafeRule(NamedTuple):
    what: str  # Such as "allreduce openmpi.ring".
    flaw: Flaw


def assumed(commutative: bool | None, uniform_types: bool, stated: frozenset[str] = frozenset()) -> frozenset[str]:
    """The user's promises, with those that a file has `stated`. `commutative=False` overrides the file."""
    given = {COMMUTATIVE: commutative, UNIFORM_TYPES: uniform_types}
    promised = stated | {name for name, promise in given.items() if promise}
    return promised - {COMMUTATIVE} if commutative is False else promised


def stated_assumptions(text: str) -> frozenset[str]:
    """The promises that the header of an exported file lists."""
    found = _ASSUMES.search(text)
    return frozenset(re.findall(r"[\w-]+", found[1]) if found else ()).intersection(ASSUMPTIONS)


def as_keyword(assumption: str) -> str:
    return f"`{assumption.replace('-', '_')}=True`"


def explained(unsafe: Iterable[UnsafeRule]) -> list[str]:
    """A sentence for each flaw, with the promise that lets its rules in."""
    by_flaw: dict[tuple[str, str | None], list[str]] = {}
    for what, flaw in dict.fromkeys(unsafe):
        by_flaw.setdefault((flaw.calls, flaw.assumption), []).append(what)
    return [
        f"{some(names)} would break on {calls}."
        + (f" Add {as_keyword(assumption)} if {ASSUMPTIONS[assumption]}." if assumption else "")
        for (calls, assumption), names in by_flaw.items()
    ]
