"""SimGrid's node-aware allgather algorithms."""

import numpy as np

from simcore.algorithms.call import Call, fall_back, nested, unless_empty
from simcore.algorithms.patterns.alltoalls import FORWARDS, ahead, at_once, behind, in_turn
from simcore.algorithms.patterns.blocks import equal
from simcore.algorithms.patterns.gathers import scatter_in_turn
from simcore.algorithms.patterns.nodes import is_blocked, is_uniform
from simcore.algorithms.registry import Needs, algorithm
from simcore.algorithms.simgrid.common import run_length, runs_and_leaders
from simcore.schedule import Comm

_MAX_REQUESTS = 128  # loosely_lr crashes SimGrid with more requests than this within a node
_RUNS = Needs("equally many consecutive ranks on each node", lambda comm, call: is_uniform(comm) and is_blocked(comm))


def _fits_requests(comm: Comm, call: Call) -> bool:
    return comm.size - comm.size // run_length(comm) <= _MAX_REQUESTS


@algorithm("allgather", "simgrid.smp_simple")
def smp_simple(comm: Comm, call: Call) -> None:
    """Exchange within nodes, then among their leaders, which send the result to each of their ranks."""
    node, leaders = runs_and_leaders(comm)
    in_turn(node, call.blocks(node), FORWARDS, Comm.sendrecv)
    at_once(leaders, equal(call.nbytes * node.size, leaders.size), FORWARDS)
    scatter_in_turn(node, equal(call.nbytes * comm.size, node.size), 0)


@algorithm("allgather", "simgrid.SMP_NTS")
def smp_nts(comm: Comm, call: Call) -> None:
    """Exchange within nodes, then a ring of their leaders, each feeding a pipeline through its node."""
    node, leaders = runs_and_leaders(comm)
    if leaders.size == 1:
        fall_back(comm, call, "simgrid.default")
        return
    in_turn(node, call.blocks(node), FORWARDS, Comm.sendrecv)
    nbytes, steps = call.nbytes * node.size, leaders.size - 1
    for _ in comm.loop(steps):
        receives = leaders.irecv(behind(leaders, 1))
    first = leaders.isend(ahead(leaders, 1), nbytes)
    for i in comm.loop(steps):
        leaders.wait(receives)
        forwarded = leaders.isend(ahead(leaders, 1), nbytes, where=i < steps - 1)
        node.recv(node.rank - 1)
        node.send(node.rank + 1, nbytes)
    leaders.wait(first, forwarded)


@algorithm("allgather", "simgrid.loosely_lr", Needs(f"at most {_MAX_REQUESTS} more ranks than nodes", _fits_requests))
def loosely_lr(comm: Comm, call: Call) -> None:
    """A ring across nodes for each core; every block that arrives is sent to the rest of its node."""
    cores = run_length(comm)
    nodes, my_core = comm.size // cores, comm.rank % cores
    receives, sends = [], []
    for i in comm.loop(nodes):
        for core in range(cores):
            in_ring, mate = my_core == core, comm.rank - my_core + core
            acts = ~in_ring | (i < nodes - 1)
            receives.append(comm.irecv(np.where(in_ring, behind(comm, cores), mate), where=acts))
            sends.append(comm.isend(np.where(in_ring, ahead(comm, cores), mate), call.nbytes, where=acts))
        for core, received in enumerate(receives):
            comm.wait(received, where=my_core == core)
    comm.wait(receives)
    comm.wait(sends)


@algorithm("allgather", "simgrid.mvapich2_smp", _RUNS)
@unless_empty
def mvapich2_smp(comm: Comm, call: Call) -> None:
    """Gather within nodes, allgather among their leaders as `mpich` decides, broadcast within nodes."""
    node, leaders = runs_and_leaders(comm)
    nested(node, "gather", call)
    nested(leaders, "allgather", call.of(call.count * node.size), "simgrid.mpich")
    nested(node, "bcast", call.of(call.count * comm.size))
