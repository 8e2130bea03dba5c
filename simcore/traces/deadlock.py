"""Says where the ranks of a deadlocked replay are stuck."""

import numpy as np

from simcore.arrays import Ints
from simcore.traces.lines import SHOWN, stuck_ranks
from simcore.traces.names import Action
from simcore.traces.requests import NONE
from simcore.traces.trace import Trace

_SENDRECV_LOST = (
    "SimGrid records no MPI_Sendrecv that has a null side; add the peer's `sendRecv` line, with -666 for that side"
)


def deadlock(trace: Trace, stuck: Ints) -> str:
    """The message, given the row at which each stuck rank waits. Ranks in a collective only wait for the others."""
    rows = trace.rows
    stuck = stuck[np.lexsort((stuck, rows.action[stuck] == Action.COLLECTIVE))]
    lines = [f"rank {rows.rank[row]} at {trace.where(row)}: {_doing(trace, row)}" for row in stuck[:SHOWN].tolist()]
    title = f"deadlock in {trace.name}: {stuck.size:,} of {trace.ranks:,} ranks cannot go on"
    return title + stuck_ranks(lines, stuck.size)


def _doing(trace: Trace, row: int) -> str:
    rows = trace.rows
    if rows.action[row] == Action.COLLECTIVE:
        return _called(trace, row)
    requests = np.flatnonzero((rows.until == row) & (rows.action <= Action.RECV))
    calls = np.flatnonzero((rows.until == row) & (rows.action == Action.COLLECTIVE))
    if calls.size and (rows.partner[requests] != NONE).all():
        more = f" and {calls.size + requests.size - 1:,} more requests" if calls.size + requests.size > 1 else ""
        return f"waits for its {_called(trace, calls[0])} (line {rows.line[calls[0]]}){more}"
    unmatched = requests[rows.partner[requests] == NONE]
    if requests.size > 1 and not unmatched.size:
        return f"waits for {requests.size:,} messages"
    request = (unmatched if unmatched.size else requests)[0]
    what = "receive from" if rows.action[request] >= Action.IRECV else "send to"
    posted = f" (line {rows.line[request]})" if rows.line[request] != rows.line[row] else ""
    doing = f"waits for its {what} rank {rows.peer[request]}{posted}"
    if not unmatched.size:
        return doing
    if Action.SENDRECV in rows.action[max(request - 1, 0) : request + 1]:
        return f"{doing}, which has no match. {_SENDRECV_LOST}"
    return f"{doing}, which has no match"


def _called(trace: Trace, row: int) -> str:
    earlier = np.count_nonzero(trace.rows.action[:row] == Action.COLLECTIVE) % trace.sequence.size
    return trace.all_calls[int(trace.sequence[earlier])].name
