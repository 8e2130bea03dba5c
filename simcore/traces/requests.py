"""Which wait ends each request, and which receive takes each message."""

from collections import Counter, defaultdict, deque

import numpy as np

from simcore.arrays import Bools, Ints
from simcore.errors import InputError
from simcore.schedule import Kind
from simcore.schedule.operations import NEVER, Operations, match
from simcore.traces.actions import ANY_TAG, EVERYONE, LATEST, NULL, NULL_OR_ANY, POLL_SECONDS, Parsed
from simcore.traces.lines import Lines, and_more
from simcore.traces.names import Action

NONE = -1
"""The row of a wait or a partner that does not exist."""

_NONBLOCKING = (Action.ISEND, Action.ISSEND, Action.IRECV)


def _successful_tests(rows: list[int], actions: list[int], keys: list[int], taken: list[int]) -> set[int]:
    """A recording does not say which tests succeeded, but a correct program completes every request.

    So a request that no wait accounts for is taken to end at the last test before its key is used again.
    `keys` tell requests apart. `taken` is, for a waitall or a rank's end, how many requests it can complete.
    """
    found: set[int] = set()
    pending: Counter[int] = Counter()
    latest: dict[int, int] = {}
    candidates: defaultdict[int, list[int]] = defaultdict(list)
    wait, test = int(Action.WAIT), int(Action.TEST)
    for row, action, key, most in zip(rows, actions, keys, taken, strict=True):
        if action < wait:
            pending[key] += 1
            if key in latest:
                candidates[key].append(latest.pop(key))
        elif action == wait:
            pending[key] = max(pending[key] - 1, 0)
            latest.pop(key, None)
        elif action == test:
            if pending[key]:
                latest[key] = row
        else:
            for tested, last in latest.items():
                candidates[tested].append(last)
            tests = sorted(test for tested, listed in candidates.items() for test in listed[: pending[tested]])
            found.update(tests[: max(pending.total() - most, 0)])
            pending, latest, candidates = Counter(), {}, defaultdict(list)
    return found


def matched_waits(rows: Parsed) -> tuple[int, int]:
    """How many waits name a message of their rank: as written, and with 1 taken from their source and destination."""
    waits = np.flatnonzero((rows.action == Action.WAIT) & (rows.src >= NULL))
    if not waits.size:
        return 0, 0
    posts = np.flatnonzero(np.isin(rows.action, _NONBLOCKING))
    every = np.concatenate([posts, waits, waits])
    shift = np.arange(every.size) >= posts.size + waits.size
    src, dst = (np.where(peer < 0, NULL, peer - shift) for peer in (rows.src[every], rows.dst[every]))
    keys = _numbered(rows.rank[every], src, dst, rows.tag[every])
    written, shifted = np.isin(keys[posts.size :], keys[: posts.size]).reshape(2, -1).sum(axis=1)
    return int(written), int(shifted)


def find_waits(rows: Parsed, lines: Lines, recorded: bool, warnings: list[str]) -> Ints:
    """The row at whose end each row is over. Also gives the first test of each request its time.

    In a `recorded` trace, a request that no wait accounts for is over at the test that found it complete.
    """
    index = np.arange(rows.action.size)
    until = np.where(rows.action <= Action.RECV, index + (rows.action == Action.SENDRECV), NONE)
    # A non-blocking collective is waited for like any other request.
    acts_as = np.where((rows.action == Action.COLLECTIVE) & (rows.src == EVERYONE), Action.ISEND, rows.action)
    involved = np.flatnonzero(np.isin(acts_as, _NONBLOCKING) | (acts_as >= Action.WAIT) & (acts_as <= Action.END))
    # A waitall, or the rank's end, takes all that is pending. Only a stretch with a `wait` or `test` needs more.
    action = acts_as[involved]
    closes = np.isin(action, (Action.WAITALL, Action.END))
    stretch = closes.cumsum() - closes
    posts = np.flatnonzero(action < Action.WAIT)
    until[involved[posts]] = involved[closes][stretch[posts]]
    involved = involved[np.isin(stretch, stretch[np.isin(action, (Action.WAIT, Action.TEST))])]
    src = np.where(rows.src[involved] == NULL_OR_ANY, NULL, rows.src[involved])
    keys = np.where(src == LATEST, LATEST, _numbered(src, rows.dst[involved], rows.tag[involved]))
    columns = involved.tolist(), acts_as[involved].tolist(), keys.tolist()
    polled = recorded and Action.TEST in rows.action and LATEST not in keys
    waited, tested, idle = _follow(
        *columns, _successful_tests(*columns, rows.tag[involved].tolist()) if polled else set()
    )
    until[list(waited)] = list(waited.values())
    rows.amount[list(tested.values())] = POLL_SECONDS
    if idle:
        _check_none_was_meant(rows, lines, np.array(idle), until)
        where = lines.where(rows.entry[idle[0]])
        warnings.append(f"{where}: this wait matches no pending request, and returns at once{and_more(len(idle))}")
    return until


def _check_none_was_meant(rows: Parsed, lines: Lines, idle: Ints, until: Ints) -> None:
    """A wait that matches nothing, after a request that nothing waits for, was most likely meant for that one."""
    left = np.flatnonzero((until != NONE) & (rows.action[until] == Action.END))
    left = left[~np.isin(rows.src[left], (NULL, NULL_OR_ANY)) & (rows.dst[left] != NULL)]
    if not left.size:
        return
    request = left[(left.searchsorted(idle) - 1).clip(0)]
    if (meant := (request < idle) & (rows.rank[request] == rows.rank[idle])).any():
        wait, post = (lines.where(rows.entry[row[meant.argmax()]]) for row in (idle, request))
        raise InputError(
            f"{wait}: this wait matches no pending request, while nothing waits for the one of {post}; "
            "give the wait that request's source, destination and tag, or check the dialect"
        )


def _follow(
    rows: list[int], actions: list[int], keys: list[int], successes: set[int]
) -> tuple[dict[int, int], dict[int, int], list[int]]:
    """Each request's own wait, each request's first test, and the waits that find nothing."""
    waited: dict[int, int] = {}
    tested: dict[int, int] = {}
    idle: list[int] = []
    pending: dict[int, int] = {}  # The key of each request, oldest first.
    queues: defaultdict[int, deque[int]] = defaultdict(deque)
    wait, test = int(Action.WAIT), int(Action.TEST)
    for row, action, key in zip(rows, actions, keys, strict=True):
        if action < wait:
            pending[row] = key
            queues[key].append(row)
        elif action not in (wait, test):
            pending.clear()
            queues.clear()
        elif not (pending if key == LATEST else queues.get(key)):
            if action == wait:
                idle.append(row)
        else:
            if action == test:
                tested.setdefault(next(reversed(pending)) if key == LATEST else queues[key][0], row)
                if row not in successes:
                    continue
            request = queues[pending.popitem()[1]].pop() if key == LATEST else queues[key].popleft()
            pending.pop(request, None)
            waited[request] = row
    return waited, tested, idle


def drop_free_messages(rows: Parsed) -> None:
    """Messages of the null process, and a rank's send-receive with itself, take no time."""
    free = (rows.action <= Action.RECV) & ((rows.src == NULL) | (rows.dst == NULL))
    to_self = rows.src == rows.dst
    copies = np.flatnonzero((rows.action == Action.SENDRECV) & to_self & np.roll(to_self, -1))
    free[copies] = free[copies + 1] = True
    rows.action[free] = Action.NOTHING


def empty_unsized_sends(rows: Parsed) -> Ints:
    """The entries of the sends of a derived type, whose messages become empty."""
    unsized = np.isnan(rows.amount)
    rows.amount[unsized] = 0
    return rows.entry[np.flatnonzero(unsized & (rows.action != Action.NOTHING))]


def find_partners(rows: Parsed, lines: Lines, warnings: list[str]) -> Ints:
    """The row of each send's receive and of each receive's send. A receive's amount becomes that of its send."""
    undecided = (rows.action <= Action.RECV) & (rows.src == NULL_OR_ANY)
    matchable = np.flatnonzero((rows.action <= Action.RECV) & ~undecided)
    receiving: Bools = rows.action[matchable] >= Action.IRECV
    kind = np.where(receiving, Kind.RECV, Kind.SEND)
    peer = np.where(receiving, rows.src[matchable], rows.dst[matchable])
    rank, tag = rows.rank[matchable], rows.tag[matchable]
    unused, found = np.zeros(matchable.size, np.int64), np.full(matchable.size, NEVER)
    match(Operations(lines.ranks, 0, rows.rank.size, matchable, rank, kind, peer, tag, unused, unused, found))
    partner = np.full(rows.rank.size, NONE)
    partner[matchable] = np.where(found == NEVER, NONE, found)

    lost = matchable[~receiving & (found == NEVER)]
    _check_no_wildcard(rows, lines, np.flatnonzero(undecided), lost)
    rows.action[undecided] = Action.NOTHING

    receives = matchable[receiving]
    sent = np.where(partner[receives] == NONE, 0, rows.amount[partner[receives]])
    if short := receives[sent > rows.amount[receives]].tolist():
        receive, send = short[0], partner[short[0]]
        raise InputError(
            f"{lines.where(rows.entry[receive])}: this receive has room for {rows.amount[receive]:,.0f} bytes, but "
            f"its message ({lines.where(rows.entry[send])}) has {rows.amount[send]:,.0f}; raise its count"
        )
    rows.amount[receives] = sent
    if lost.size:
        warnings.append(f"{lines.where(rows.entry[lost[0]])}: no rank receives this message{and_more(lost.size)}")
    return partner


def _check_no_wildcard(rows: Parsed, lines: Lines, receives: Ints, lost: Ints) -> None:
    """A receive from -333 is from the null process, unless one of the `lost` sends is left for it."""
    # The tags of a send-receive are not recorded, so each of its sides may have any.
    tags_to: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for send in lost.tolist() if receives.size else ():
        tag = ANY_TAG if rows.action[send] == Action.SENDRECV else int(rows.tag[send])
        tags_to[int(rows.dst[send])].setdefault(tag, send)
    for receive in receives[np.isin(rows.rank[receives], list(tags_to))].tolist():
        sends, tag = tags_to[int(rows.rank[receive])], int(rows.tag[receive])
        if tag == ANY_TAG or (receive and rows.entry[receive - 1] == rows.entry[receive]):
            tag = next(iter(sends))
        if (left := sends.get(tag, sends.get(ANY_TAG))) is not None:
            raise InputError(
                f"{lines.where(rows.entry[receive])}: the message of {lines.where(rows.entry[left])} is left for this "
                "receive, so its source -333 is a wildcard (any source, MPI_ANY_SOURCE), which is not supported; "
                "write the sender's rank, or -666 for the null process"
            )


def _numbered(*columns: Ints) -> Ints:
    """A number from 0 for each row, equal where all columns are."""
    numbers = np.zeros(columns[0].size, np.int64)
    for column in columns:
        values, which = np.unique(column, return_inverse=True)
        numbers = np.unique(numbers * values.size + which, return_inverse=True)[1]
    return numbers
