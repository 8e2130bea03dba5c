"""Where no link is shared, rounds are the same model as events."""

from dataclasses import replace

import numpy as np
import pytest

from simcore import Lookup
from simcore.engine.rounds.loops import time_whole
from simcore.engine.rounds.walk import OutOfStep
from simcore.engine.timed import OUT_OF_STEP
from simcore.network.protocol import FactorTable
from simcore.schedule import world
from tests.simcore.engine.schedules import SIZES, platform, seconds


def unshared(name, **costs):
    where = platform(name)
    links = replace(where.links, shared=np.zeros_like(where.links.shared))
    return replace(where, links=links, protocol=replace(where.protocol, **costs))


def walked(schedule, where, hosts):
    lane = dict(zip(schedule.statements(), schedule.amounts, strict=True))
    return time_whole(schedule, where, hosts, where.protocol, [lane])[0]


def random_schedule(rng, hosts):
    comm, schedule = world(hosts)

    def nbytes():
        return rng.choice(SIZES, None if rng.random() < 0.5 else comm.size)

    def exchange():
        requests = []
        for tag in range(rng.integers(1, 4)):
            to, options = (
                rng.permutation(comm.size),
                {"synchronous": rng.random() < 0.2, "persistent": rng.random() < 0.5},
            )
            acts = rng.random(comm.size) < 0.8
            requests.append(comm.irecv(to.argsort(), tag=tag, where=acts[to.argsort()]))
            requests.append(comm.isend(to, nbytes(), tag=tag, where=acts, **options))
        rng.choice([comm.reduce, comm.copy, comm.compute])(nbytes())
        comm.wait(requests)

    def ring():
        sizes, lag = Lookup(np.broadcast_to(nbytes(), comm.size)), int(rng.integers(3))
        for i in comm.loop(rng.integers(2, 9)):
            received = comm.irecv((comm.rank - 1) % comm.size)
            sent = comm.isend((comm.rank + 1) % comm.size, sizes[(comm.rank - i) % comm.size])
            comm.wait(received, sent, lag=lag)
        comm.wait(received, sent)

    def pairs():
        pair = comm.subset(rng.permutation(comm.size)[: comm.size // 2 * 2].reshape(-1, 2))
        pair.send(pair.rank + 1, rng.choice(SIZES))
        pair.recv(pair.rank - 1)

    for _ in range(rng.integers(1, 6)):
        rng.choice([exchange, ring, pairs])()
    return schedule


@pytest.mark.parametrize("seed", range(60))
def test_a_walk_gives_the_time_of_events(seed):
    rng = np.random.default_rng(seed)
    hosts, where = rng.choice(rng.choice([3, 200]), rng.integers(2, 10)), unshared(["calibrated", "torus"][seed % 2])
    schedule = random_schedule(rng, hosts)
    assert walked(schedule, where, hosts).seconds == pytest.approx(seconds([schedule], where, hosts)[0], rel=1e-9)


@pytest.mark.parametrize("reduces", [False, True])
def test_swaps_take_turns_as_in_events(reduces):
    factors = {"reducing_exchange_factor": 0.7, "duplex_factor": 0.3}
    hosts, where = np.arange(8) // 2, unshared("calibrated", exchange_per_byte=FactorTable(default=1e-9), **factors)
    comm, schedule = world(hosts)
    for peer in (comm.rank ^ 1, comm.rank ^ 2, (comm.rank + 2) % 8):
        comm.sendrecv(peer, 100_000, peer.argsort())
        if reduces:
            comm.reduce(100_000)
    assert walked(schedule, where, hosts).seconds == pytest.approx(seconds([schedule], where, hosts)[0], rel=1e-9)


def test_a_chain_is_out_of_step():
    comm, schedule = world(hosts := np.arange(5))
    comm.recv(comm.rank - 1)
    comm.send(comm.rank + 1, 8)
    with pytest.raises(OutOfStep):
        walked(schedule, platform("crossbar"), hosts)


@pytest.mark.parametrize(("nbytes", "blocks"), [(8, False), (2**20, True)])
def test_sending_before_receiving_is_in_step_only_if_the_send_is_detached(nbytes, blocks):
    comm, schedule = world(hosts := np.arange(5))
    comm.send((comm.rank + 1) % 5, nbytes)
    comm.recv((comm.rank - 1) % 5)
    assert (walked(schedule, platform("crossbar"), hosts).reason == OUT_OF_STEP) == blocks
