"""Verifying a tuning file."""

from collections.abc import Sequence
from pathlib import Path

from simcore.errors import InputError
from sweeper.api.arguments import File, public, shell_words
from sweeper.inputs import values
from sweeper.reporting.text.gains import MeasuredGains
from sweeper.reporting.text.verdict import Verification
from sweeper.verification.timing import Allocation, time_file
from sweeper.verification.verdict import Limits, verify_file

_RANKS = range(4, 65)
_USUAL_RANKS = 8
_SECONDS = 600
_MAX_BUFFER = 1 << 30


@public
def verify(
    file: File,
    *,
    ranks: int | None = None,
    max_buffer: int | str = "16MiB",
    commutative: bool | None = None,
    uniform_types: bool = False,
    time: bool = False,
    nodes: int | None = None,
    ranks_per_node: int | None = None,
    launcher: Sequence[str] | None = None,
    max_time: int | None = None,
) -> Verification | MeasuredGains:
    """Runs the installed MPI library under a tuning file and those beside it.

    On faked nodes of this host, it sees that ruled calls obey and give right results, and that others are untouched.
    With `time`, it times the ruled calls in your allocation instead, with the files and without.

    Args:
        file: Open MPI's rules, or MPICH's tree.
        ranks: The ranks to start on this host, by default 8. Rules for more are tested in copies of the files.
        max_buffer: Calls that need more memory in a rank are skipped and counted.
        commutative, uniform_types: Your promises, beside those in the file. No call is made that they rule out.
        time: Measure the gain. The other keywords are for this.
        nodes: By default, all that the launcher finds.
        ranks_per_node: By default, as in the file's header.
        launcher: Options for `mpiexec`, such as "--hostfile hosts", or a whole command, such as "srun -N 4 -n 256".
        max_time: For all launches, in seconds; by default 600. The largest calls are skipped to keep to it.

    Example:
        >>> verdict = sweeper.verify("rules.txt")
        >>> assert verdict.passed, verdict.faults
    """
    if (buffer := values.keyword("max_buffer", max_buffer, values.size)) > _MAX_BUFFER:
        raise InputError(f"`max_buffer=`: {max_buffer} is past the limit of 1GiB; ask for less")
    if time:
        if ranks:
            raise InputError("`ranks=` is for faked nodes; with `time=True`, give `nodes=` or `ranks_per_node=`")
        allocation = Allocation(nodes, ranks_per_node, values.optional("launcher", launcher, _words) or ())
        return MeasuredGains(**vars(time_file(Path(file), allocation, buffer, max_time or _SECONDS)))
    timed = {"nodes": nodes, "ranks_per_node": ranks_per_node, "launcher": launcher, "max_time": max_time}
    if given := [name for name, value in timed.items() if value is not None]:
        raise InputError(f"`{given[0]}=` is for timing; add `time=True`")
    limits = Limits(ranks or _USUAL_RANKS, buffer)
    if limits.ranks not in _RANKS:
        raise InputError(f"`ranks=`: {ranks:,} is not from {_RANKS[0]} to {_RANKS[-1]}; all run on this host")
    return Verification(**vars(verify_file(Path(file), limits, commutative, uniform_types)))


def _words(given: Sequence[str]) -> Sequence[str]:
    """One text is split as a shell would."""
    return shell_words(given[0]) if len(given) == 1 else given
