"""Verifying a tuning file."""

from pathlib import Path

from simcore.errors import InputError
from sweeper.api.arguments import File, public
from sweeper.inputs import values
from sweeper.reporting.text.verdict import Verification
from sweeper.verification.verdict import Limits, verify_file

_RANKS = range(4, 65)
_MAX_BUFFER = 1 << 30


@public
def verify(
    file: File,
    *,
    ranks: int = 8,
    max_buffer: int | str = "16MiB",
    commutative: bool | None = None,
    uniform_types: bool = False,
) -> Verification:
    """Runs the installed MPI library under a tuning file, on this host, to see that it obeys and gives right results.

    Args:
        file: Open MPI's rules, or MPICH's tree.
        ranks: The ranks to start. Rules for more are tested on these, in copies of the file.
        max_buffer: Calls that need more memory in a rank are skipped and counted.
        commutative, uniform_types: Your promises, beside those in the file. No call is made that they rule out.

    Example:
        >>> verdict = sweeper.verify("rules.txt")
        >>> assert verdict.passed, verdict.faults
    """
    limits = Limits(ranks, values.keyword("max_buffer", max_buffer, values.size))
    if ranks not in _RANKS:
        raise InputError(f"`ranks=`: {ranks:,} is not from {_RANKS[0]} to {_RANKS[-1]}; all run on this host")
    if limits.buffer > _MAX_BUFFER:
        raise InputError(f"`max_buffer=`: {max_buffer} is past the limit of 1GiB; ask for less")
    return Verification(**vars(verify_file(Path(file), limits, commutative, uniform_types)))
