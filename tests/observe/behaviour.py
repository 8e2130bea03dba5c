"""What each rank does in one call, as a line of text, from a library or from the catalogue.

    r3 i4:64 w2 s5:0 w1 +64 =128

reads: post a receive from rank 3 (r* is from any rank) and a non-blocking send of 64 bytes to rank 4, wait for two
requests, make a blocking send to rank 5 (S and I are synchronous); in all, 64 bytes are reduced and 128 copied.
An @ starts a non-blocking collective. All its posts follow at once, without their waits, and a w waits for the whole.
"""

import re
from itertools import groupby

import numpy as np

import simcore
from simcore.errors import NotApplicable
from simcore.schedule.expand import Amounts, Expansion
from simcore.schedule.form import Kind
from simcore.schedule.operations import NEVER, Operations

REFUSED = "refused"
ASPECTS = ("messages", "order", "reduced", "copied")
_LETTERS = {Kind.SEND: "s", Kind.ISEND: "i", Kind.SSEND: "S", Kind.ISSEND: "I"}
_SEND = re.compile(r"[sSiI](\d+:\d+)")


def read_ranks(members, lines):
    """Turns the program's lines, one per world rank, into those of the communicator's ranks."""
    rank_of = {str(member): rank for rank, member in enumerate(members)}
    posts = [_spliced(re.findall(r"(\S)(-?\d+)(:\d+)?/(\w+)|(\S+)", lines[member])) for member in members]
    # A receive in MPICH does not show its source, but shares a key with the send that it matches.
    senders = {(peer, key): rank for rank, line in enumerate(posts) for _, peer, size, key, _ in line if size}
    ranks = []
    for member, line in zip(members, posts, strict=True):
        words = []
        for letter, peer, size, key, other in line:
            source = senders.get((str(member), key), "*") if key != "0" else "*"
            words.append(other or f"{letter}{rank_of.get(peer, source)}{size}")
        ranks.append(REFUSED if REFUSED in words else _joined(words))
    return ranks


def _spliced(posts):
    """Moves the posts of each non-blocking collective, which have its key, to where it started."""
    if not any(other == "@" for *_, other in posts):
        return posts
    keys = iter(sorted({key for *_, key, _ in posts} - {"", "0"}, key=lambda key: int(key, 16)))
    spliced = []
    for post in posts:
        if post[3] in ("", "0"):
            spliced.append(post)
        if post[4] == "@":
            key = next(keys)
            spliced += [later for later in posts if later[3] == key]
    return spliced


def simulated(schedule, non_blocking=False):
    """With `non_blocking`, further strands are such collectives."""
    ranks = schedule.ranks
    table = Operations.join(list(Expansion(schedule).windows()))
    signals = table.slot[table.kind == Kind.SIGNAL]
    joins = table.take(np.isin(table.partner, signals) & (table.strand < ranks) & non_blocking)
    table = table.take(~np.isin(table.partner, signals))
    table.until[(table.strand >= ranks) & non_blocking] = NEVER
    amounts = Amounts(schedule, table.slot, table.rank)(schedule.amounts).astype(np.int64)
    events = [[] for _ in range(ranks)]
    for rank, until in zip(joins.rank.tolist(), joins.until.tolist(), strict=True):
        events[rank].append((until, "w"))
    columns = (table.rank, table.kind, table.slot, table.until, table.peer % ranks, amounts)
    for rank, kind, slot, until, peer, amount in zip(*(column.tolist() for column in columns), strict=True):
        if kind < Kind.SIGNAL:
            events[rank].append((slot, f"{_LETTERS[kind]}{peer}:{amount}" if kind else f"r{peer}"))
            if until != NEVER:
                events[rank].append((until, "w"))
    reduced, copied = (np.bincount(table.rank, amounts * (table.kind == k), ranks) for k in (Kind.REDUCE, Kind.COPY))
    return [
        _joined([*(word for _, word in sorted(line)), f"+{reduced[rank]:.0f}", f"={copied[rank]:.0f}"])
        for rank, line in enumerate(events)
    ]


def difference(case, observed, aspects=ASPECTS):
    """The first aspect in which the catalogue departs from the library and a text that shows how, or None."""
    try:
        schedule, _ = case.plan()
    except NotApplicable as refusal:
        # Told to use an algorithm that does not apply, MPICH silently makes its own choice.
        if case.algorithm.startswith("mpich.") and case.algorithm != "mpich.default":
            return difference(case._replace(algorithm="mpich.default"), observed, aspects)
        return None if observed[0] == REFUSED else ("messages", f"the library runs it, but {refusal}")
    if observed[0] == REFUSED:
        return "messages", "the library refuses it"
    non_blocking = any("@" in line for line in observed)
    expected = simulated(schedule, non_blocking)
    orders = _orders(schedule, [line.replace("@", "") for line in observed], expected)
    if non_blocking and schedule.strands == 1:
        # One that overlaps nothing has no strand of its own, so its waits cannot be told from the others.
        orders = [[[word for word in line if word[0] != "w"] for line in side] for side in orders]
    views = {
        "messages": ([_SEND.findall(line) for line in observed], _messages(case)),
        "posts": [[[w.replace("s", "i") for w in line if w[0] != "w"] for line in side] for side in orders],
        "order": orders,
        "reduced": [[line.split()[-2] for line in lines] for lines in (observed, expected)],
        "copied": [[line.split()[-1] for line in lines] for lines in (observed, expected)],
    }
    for aspect in aspects:
        real, ours = views[aspect]
        for rank in range(case.ranks):
            if real[rank] != ours[rank]:
                return aspect, _shown(rank, observed[rank], expected[rank])
    return None


def _messages(case):
    sent = simcore.messages(**case.arguments())
    ranks = [[] for _ in range(case.ranks)]
    for src, dst, nbytes in zip(sent.src.tolist(), sent.dst.tolist(), sent.nbytes.tolist(), strict=True):
        ranks[src].append(f"{dst}:{nbytes}")
    return ranks


def _orders(schedule, observed, expected):
    real, ours = ([line.split()[:-2] for line in lines] for lines in (observed, expected))
    for seen, words in zip(real, ours, strict=True):
        sources = (word for word in seen if word[0] == "r")
        words[:] = ["r*" if word[0] == "r" and next(sources, "") == "r*" else word for word in words]
    # Where a rank goes on after whichever request ends first, its sends and receives mingle by chance.
    if any(statement.any_order for statement in schedule.statements()):
        return [
            [sorted((w for w in line if w[0] != "w"), key=lambda w: w[0]) for line in side] for side in (real, ours)
        ]
    return real, ours


def _joined(words):
    return " ".join(f"w{len([*run])}" if waits else " ".join(run) for waits, run in groupby(words, "w".__eq__))


def _shown(rank, observed, expected):
    real, ours = observed.split(), expected.split()
    same = next((i for i, pair in enumerate(zip(real, ours, strict=False)) if pair[0] != pair[1]), 0)
    first = max(same - 12, 0)
    real, ours = (" ".join((["..."] if first else []) + words[first : first + 30]) for words in (real, ours))
    return f"rank {rank}\n    library:   {real}\n    catalogue: {ours}"
