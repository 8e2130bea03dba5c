"""Communicators within nodes and across them, for node-aware algorithms."""

import numpy as np

from simcore.arrays import Ints
from simcore.schedule import Comm


def leader_ranks(comm: Comm) -> Ints:
    """The lowest rank of each node."""
    return np.unique(comm.node, return_index=True)[1]


def leaders(comm: Comm) -> Comm:
    return comm.subset(leader_ranks(comm))


def within_nodes(comm: Comm) -> list[Comm]:
    """Each node's own ranks. Nodes with equally many come as one communicator."""
    return comm.split(comm.node)


def node_sizes(comm: Comm) -> Ints:
    return np.bincount(comm.node)


def is_uniform(comm: Comm) -> bool:
    """Whether all nodes hold equally many ranks."""
    return bool(np.ptp(node_sizes(comm)) == 0)


def is_blocked(comm: Comm) -> bool:
    """Whether each node's ranks are consecutive."""
    return bool((np.diff(comm.node) >= 0).all())


def around_root(comm: Comm, root: int) -> tuple[Comm, int, list[Comm]]:
    """The ranks of the root's node, the root's rank among them, and the ranks of each other node."""
    at_home = comm.node == comm.node[root]
    elsewhere = comm.split(np.where(at_home, -1, comm.node))
    return comm.subset(np.flatnonzero(at_home)), int(at_home[:root].sum()), elsewhere
