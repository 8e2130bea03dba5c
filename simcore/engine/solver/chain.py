"""Times a lane that has folded to one strand, and shares no link, by a running sum."""

import numpy as np

from simcore.arrays import Floats
from simcore.engine.graph.form import Graph


def chain_ends(graph: Graph) -> Floats | None:
    """When each vertex of a whole schedule ends. None unless each step waits only for what the step before started."""
    shape, edges = graph.shape, graph.shape.edges
    if shape.exits.size > 1 or shape.has_pools or graph.work.any() or (shape.vertices.awaits >= shape.end_slot).any():
        return None
    steps, lag = int(shape.exits[0]) + 1, graph.lags
    posts, arrivals = np.flatnonzero(edges.dst >= steps), np.flatnonzero(edges.src >= steps)
    poster = np.zeros(len(graph), np.int64)
    np.maximum.at(poster, edges.dst[posts], edges.src[posts])
    message, wait = edges.src[arrivals], edges.dst[arrivals]
    # Several receive overheads in one wait depend on the order of arrival.
    if (poster[message] + 1 != wait).any() or np.bincount(wait[lag[arrivals] > 0], minlength=1).max() > 1:
        return None
    posts = posts[edges.src[posts] == poster[edges.dst[posts]]]
    after_poster = np.zeros(len(graph))
    np.maximum.at(after_poster, edges.dst[posts], lag[posts])
    after_poster += graph.delay
    durations = np.append(0, lag[edges.program]) + np.bincount(wait, lag[arrivals], steps)
    np.maximum.at(durations, wait, after_poster[message] + lag[arrivals])
    times = durations.cumsum()
    return np.concatenate([times, times[poster[steps:]] + after_poster[steps:]])
