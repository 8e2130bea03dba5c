"""Seeded random schedules, and the platforms that they run on."""

from dataclasses import replace
from functools import cache

import numpy as np

from simcore import Lookup, load_platform
from simcore.engine.accuracy import tolerances
from simcore.engine.batch import Batch
from simcore.engine.graph.compiler import Compiler, Options
from simcore.network.protocol import FactorTable
from simcore.schedule import world
from tests.needs import DATA

PLATFORMS = ("crossbar", "backbone", "fat-tree", "torus", "dragonfly", "calibrated")
PLAIN = {"fold": False, "drop_links": False, "drop_steps": False, "sum_chains": False}
EXACT, FAST = tolerances("exact"), tolerances("fast")
SIZES = (0, 8, 3000, 20_000, 50_000, 300_000)


@cache
def platform(name):
    loaded = load_platform(DATA / "platforms" / f"{name}.xml")
    if name != "calibrated":
        return loaded
    return replace(
        loaded,
        protocol=replace(
            loaded.protocol, reduce_per_byte=FactorTable(default=2e-10), copy_per_byte=FactorTable(default=1e-10)
        ),
    )


def seconds(schedules, platform, hosts, accuracy="exact", **options):
    """The times of schedules that run as lanes of one batch."""
    times = [None] * len(schedules)
    batch, compiler = Batch(accuracy), Compiler(platform, hosts, Options(**options))
    for lane, schedule in enumerate(schedules):
        batch.add(compiler(schedule), schedule.amounts, lambda time, lane=lane: times.__setitem__(lane, time.max()))
    batch.flush()
    return times


def random_case(seed, regular=False, scale=1):
    """A schedule, its platform and its hosts. A regular one treats all ranks alike, so that it can fold."""
    rng = np.random.default_rng(seed)
    ranks = int(rng.choice([4, 8, 12, 16]) if regular else rng.integers(2, 10))
    if regular:
        hosts = np.arange(ranks) // rng.choice([1, 1, 2, 4]) * rng.choice([1, 1, 4, 8])
    else:
        hosts = rng.choice(rng.choice([3, 20, 200]), ranks)
    comm, schedule = world(hosts)
    phases = _Phases(rng, regular, scale)
    for _ in range(rng.integers(1, 5)):
        rng.choice([phases.exchange, phases.ring, phases.window, phases.burst, phases.pipeline, phases.fork])(comm)
    return schedule, platform(PLATFORMS[seed % len(PLATFORMS)]), hosts


class _Phases:
    def __init__(self, rng, regular, scale):
        self.rng, self.regular, self.scale = rng, regular, scale

    def nbytes(self, comm):
        return self.rng.choice(SIZES, None if self.regular or self.rng.random() < 0.5 else comm.size) * self.scale

    def peers(self, comm):
        if self.regular:
            to = (comm.rank + self.rng.integers(comm.size)) % comm.size
            return (comm.rank ^ self.rng.integers(4),) * 2 if self.rng.random() < 0.5 else (to, to.argsort())
        to = self.rng.permutation(comm.size)
        return to, to.argsort()

    def exchange(self, comm, tag=0):
        (to, source), rng = self.peers(comm), self.rng
        received = comm.irecv(source, tag=tag)
        sent = comm.isend(to, self.nbytes(comm), tag=tag, synchronous=rng.random() < 0.2, persistent=rng.random() < 0.5)
        work = rng.choice([comm.reduce, comm.copy, comm.sleep] + ([] if self.regular else [comm.compute]))
        work(self.nbytes(comm) * (1e-10 if work == comm.sleep else 1))
        comm.wait(received)
        comm.wait(sent)

    def ring(self, comm):
        to, source = self.peers(comm)
        sizes = Lookup(np.broadcast_to(self.nbytes(comm), comm.size))
        for i in comm.loop(self.rng.integers(1, 14)):
            comm.sendrecv(to, sizes[(comm.rank - i) % comm.size], source)
            comm.reduce(sizes[i % comm.size])

    def window(self, comm):
        """Shifts with a few requests in flight, which complete in order or in any."""
        lag, any_order = int(self.rng.integers(3)), bool(self.rng.random() < 0.5)
        for i in comm.loop(comm.size - 1):
            received = comm.irecv((comm.rank - i - 1) % comm.size, any_order=any_order)
            sent = comm.isend((comm.rank + i + 1) % comm.size, self.nbytes(comm), any_order=any_order)
            comm.wait(received, sent, lag=lag)
        comm.wait(received, sent)

    def burst(self, comm):
        """Several messages between one pair at once, of which only the receives are waited for."""
        (to, source), count = self.peers(comm), self.rng.integers(1, 6)
        for _ in comm.loop(count):
            received = comm.irecv(source)
        for _ in comm.loop(count):
            comm.isend(to, self.nbytes(comm))
        comm.wait(received)

    def pipeline(self, comm):
        if self.regular:
            return self.exchange(comm)
        segments, nbytes, fanout = (
            self.rng.integers(1, 12),
            self.rng.choice(SIZES) * self.scale,
            self.rng.integers(1, 3),
        )
        for _ in comm.loop(segments):
            received = comm.irecv((comm.rank - 1) // fanout)
        for _ in comm.loop(segments):
            comm.wait(received)
            sent = [comm.isend(comm.rank * fanout + child + 1, nbytes) for child in range(fanout)]
        return comm.wait(sent)

    def fork(self, comm):
        strand = comm.fork()
        self.exchange(strand, tag=1)
        self.exchange(comm)
        comm.join(strand)


def approximate(schedule, where, **allowed):
    """With only these of fast mode's tolerances."""
    times, batch = [], Batch("exact")
    batch.tolerances = replace(EXACT, **allowed)
    batch.add(Compiler(*where)(schedule), schedule.amounts, times.append)
    batch.flush()
    return times[0].max()


def errors(seeds, scale=1, **allowed):
    cases = [random_case(seed, scale=scale) for seed in seeds]
    pairs = [(approximate(schedule, where, **allowed), approximate(schedule, where)) for schedule, *where in cases]
    return np.array([abs(rough / exact - 1) for rough, exact in pairs if exact])
