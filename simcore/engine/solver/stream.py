"""Runs lanes window by window, forgetting what has ended, so that a long loop never exists whole."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from simcore.arrays import Array, Floats, distinct, stable_order
from simcore.engine.accuracy import Tolerances
from simcore.engine.graph.form import EdgeColumns, Graph, Paths, Shape, VertexColumns
from simcore.engine.solver.events import Progress, Run
from simcore.errors import TooLarge
from simcore.schedule.operations import MAX_HELD, NEVER

Columns = TypeVar("Columns", VertexColumns, EdgeColumns)
Window = TypeVar("Window")


def run_streams(lanes: Sequence[Iterator[Graph]], tolerances: Tolerances) -> Iterator[tuple[int, Graph, Floats]]:
    """Takes each lane's next window into one run, again and again, and yields (lane, graph, its vertices' ends).

    A lane's last graph has an exit for every strand. In a deadlock some exits never end.
    """
    left: dict[int, tuple[Graph, Progress] | None] = dict.fromkeys(range(len(lanes)))
    while True:
        current = {
            lane: splice(*old, window) if old else (window, unstarted(window))
            for lane, old in left.items()
            if (window := next(lanes[lane], None)) is not None
        }
        if not current:
            return
        graphs, progress = zip(*current.values(), strict=True)
        run, left = Run(graphs, tolerances, progress), {}
        for index, (lane, graph) in enumerate(zip(current, graphs, strict=True)):
            yield lane, graph, run.ends(index)
            if goes_on(graph, run.ends(index)):
                left[lane] = leftover(graph, run.progress(index))
        del run, current, graphs, graph, progress, window


def shared(windows: Iterator[Window], readers: int) -> list[Iterator[Window]]:
    """An iterator over the windows for each reader. itertools.tee would keep dozens that every reader has passed."""
    queues: list[deque[Window]] = [deque() for _ in range(readers)]

    def fill() -> bool:
        for window in windows:
            for queue in queues:
                queue.append(window)
            return True
        return False

    def read(unread: deque[Window]) -> Iterator[Window]:
        try:
            while unread or fill():
                yield unread.popleft()
        finally:
            queues[:] = [queue for queue in queues if queue is not unread]

    return [read(queue) for queue in queues]


def goes_on(graph: Graph, ends: Floats) -> bool:
    """Whether a strand has reached the next window."""
    return not np.isnan(ends[graph.shape.unfinished]).all()


def unstarted(graph: Graph) -> Progress:
    return Progress(np.full(len(graph), np.nan), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))


def leftover(graph: Graph, progress: Progress) -> tuple[Graph, Progress]:
    """What has not ended, and whatever it or a later window depends on."""
    shape, keep = graph.shape, np.isnan(progress.end)
    open_edges = np.flatnonzero(keep[shape.edges.dst])
    edges = _take(shape.edges, open_edges)
    keep[edges.src] = keep[shape.exits] = True
    keep |= shape.vertices.serves >= shape.end_slot
    index, kept = keep.cumsum() - 1, np.flatnonzero(keep)
    if kept.size > MAX_HELD:
        raise TooLarge(f"more than {MAX_HELD:,} steps and messages are pending at once")
    vertices = _take(shape.vertices, kept)
    used, path = distinct(vertices.path)
    paths = graph.paths.take(used[used < graph.paths.hops.size])
    edges = replace(edges, src=index[edges.src], dst=index[edges.dst])
    exits, unfinished = index[shape.exits], index[shape.unfinished]
    shape = Shape(replace(vertices, path=path), edges, exits, unfinished, shape.end_slot, shape.ranks)
    return (
        Graph(shape, paths, graph.delay[kept], graph.work[kept], None if graph.lag is None else graph.lag[open_edges]),
        replace(progress, end=progress.end[kept], flowing=index[progress.flowing]),
    )


def splice(old: Graph, progress: Progress, new: Graph) -> tuple[Graph, Progress]:
    before, after = old.shape, new.shape
    both = _join(before.vertices, replace(after.vertices, path=after.vertices.path + old.paths.hops.size))
    delay, work = np.concatenate([old.delay, new.delay]), np.concatenate([old.work, new.work])
    keys, index = distinct(both.key)
    # A vertex may be in both graphs, but one of them only refers to it.
    source = np.empty(keys.size, np.int64)
    source[index] = np.arange(index.size)
    defined = np.flatnonzero((both.awaits != NEVER) | (delay + work > 0))
    source[index[defined]] = defined
    from_old, from_new = index[: len(old)], index[len(old) :]
    edges = _join(
        replace(before.edges, src=from_old[before.edges.src], dst=from_old[before.edges.dst]),
        replace(after.edges, src=from_new[after.edges.src], dst=from_new[after.edges.dst]),
    )
    order = stable_order(edges.src)
    lag = None if old.lag is None and new.lag is None else np.concatenate([old.lags, new.lags])[order]
    end = np.full(keys.size, np.nan)
    end[from_old] = progress.end
    exits = np.concatenate([from_old[before.exits[~np.isin(before.exits, before.unfinished)]], from_new[after.exits]])
    shape = Shape(
        _take(both, source), _take(edges, order), exits, from_new[after.unfinished], after.end_slot, after.ranks
    )
    graph = Graph(shape, Paths.join([old.paths, new.paths]), delay[source], work[source], lag)
    return graph, replace(progress, end=end, flowing=from_old[progress.flowing])


def _take(columns: Columns, rows: Array) -> Columns:
    return type(columns)(*(column[rows] for column in vars(columns).values()))


def _join(first: Columns, second: Columns) -> Columns:
    return type(first)(*map(np.concatenate, zip(vars(first).values(), vars(second).values(), strict=True)))
