"""A call's timeline in Chrome's trace event format, which Perfetto opens.

A process is an algorithm. Its threads are its critical path, then each rank followed by the messages that it sends.
"""

import heapq
import json
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from simcore.engine import Timeline, Transfers
from simcore.explanation import Explanation

# A thread's place and name, then the slice's name, start, end and arguments.
_Slice = tuple[tuple[int, ...], str, str, float, float, dict[str, Any]]


def chrome_trace(explanations: Mapping[str, Explanation], hosts: Sequence[str]) -> str:
    events: list[dict[str, Any]] = []
    tid = len(explanations)  # Perfetto takes a thread with a process's number for that process.
    for pid, (label, explanation) in enumerate(explanations.items(), 1):
        events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": label}})
        current = None
        for place, thread, name, start, end, arguments in sorted(
            _slices(explanation.timeline, hosts), key=itemgetter(0, 3, 4)
        ):
            if place != current:
                current, tid = place, tid + 1
                for key, value in (("name", thread), ("sort_index", tid)):
                    events.append({"ph": "M", "name": f"thread_{key}", "pid": pid, "tid": tid, "args": {key: value}})
            # Perfetto counts whole nanoseconds, and rounding must not make neighbours overlap.
            first, last = round(start * 1e9), round(end * 1e9)
            times = {"ts": first / 1000, "dur": (last - first) / 1000}
            events.append({"ph": "X", "name": name, "pid": pid, "tid": tid, **times, "args": arguments})
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": events}, separators=(",", ":")) + "\n"


def _slices(timeline: Timeline, hosts: Sequence[str]) -> Iterator[_Slice]:
    messages = timeline.messages
    for rank, start, end, message in timeline.critical_path:
        name = f"local work on {rank}" if message is None else f"{rank} to {messages.dst[message]}"
        yield (-1,), "critical path", name, start, end, {} if message is None else _arguments(messages, message)
    for name, spans in (("local work", timeline.working), ("waiting", timeline.waiting)):
        columns = (column.tolist() for column in (spans.rank, spans.strand, spans.start, spans.end))
        for rank, strand, start, end in zip(*columns, strict=True):
            thread = f"rank {rank} on {hosts[rank]}" + (f", strand {strand}" if strand else "")
            yield (rank, 0, strand), thread, name, start, end, {}
    # The slices of a thread must not overlap, so a rank has as many for its messages as are ever under way at once.
    threads: list[list[tuple[float, int]]] = [[] for _ in hosts]
    for at in np.argsort(messages.start, kind="stable").tolist():
        rank, start, end = int(messages.src[at]), float(messages.start[at]), float(messages.end[at])
        busy = threads[rank]
        number = heapq.heappop(busy)[1] if busy and busy[0][0] <= start else len(busy)
        heapq.heappush(busy, (end, number))
        yield (rank, 1, number), f"rank {rank} sends", f"to {messages.dst[at]}", start, end, _arguments(messages, at)


def _arguments(messages: Transfers, at: int) -> dict[str, Any]:
    parts = {
        f"{name}_us": round(float(getattr(messages, name)[at]) * 1e6, 4)
        for name in ("latency", "transfer", "contention")
    }
    return {"src": int(messages.src[at]), "dst": int(messages.dst[at]), "bytes": int(messages.nbytes[at]), **parts}
