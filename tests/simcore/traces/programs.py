"""Traces for the tests of this folder, and the platform that makes their times easy to work out."""

import random

from simcore import load_platform, replay
from simcore.traces import TraceFile, parse_trace

# A message of n bytes takes LATENCY + (n + 16) / 1e9 seconds. From 1,000 bytes on, a send waits for its receive.
LATENCY = 2e-3
PLAIN = {
    "topology": "crossbar",
    "nodes": 8,
    "speed": "1Gflops",
    "bandwidth": "1GB/s",
    "latency": "1ms",
    "protocol": {"eager_threshold": 1000},
}


def parsed(text, *dialect):
    """Lines may also be parted by semicolons."""
    return parse_trace("t", [TraceFile("t", (text.replace("; ", "\n") + "\n").encode())], *dialect)


def on_each(ranks, *lines):
    """Every rank runs the lines, in which {rank} is its number."""
    return "; ".join(f"{rank} {line.format(rank=rank)}" for rank in range(ranks) for line in lines)


def replayed(text, *arguments, **changes):
    return replay(load_platform(PLAIN | changes), parsed(text), *arguments)


def message(nbytes):
    return LATENCY + (nbytes + 16) / 1e9


class RandomProgram:
    """Every action but `test`. Each step is added to all the ranks that it concerns, so it cannot deadlock."""

    def __init__(self, seed, ranks, steps, scans=True, tags=3):
        self.rng, self.ranks, self._tags = random.Random(seed), ranks, tags
        self._reductions = ["allreduce", "scan", "exscan"] if scans else ["allreduce"]
        self.lines = [["init"] for _ in range(ranks)]
        self._pending = [[] for _ in range(ranks)]
        kinds = [self._local, self._message, self._message, self._wait, self._shift, self._collective]
        for _ in range(steps):
            self.rng.choice(kinds)()
        for lines in self.lines:
            lines += ["waitall", "finalize"]

    def text(self):
        return "".join(f"{rank} {line}\n" for rank, lines in enumerate(self.lines) for line in lines)

    def _count(self, least=0):
        return max(int(10 ** self.rng.uniform(-0.3, 4.7)), least)

    def _type(self):
        return self.rng.choice(["0", "1", "2", "3", "14", "26"])

    def _local(self):
        for lines in self.rng.sample(self.lines, self.rng.randint(1, self.ranks)):
            seconds = 10 ** self.rng.uniform(-6, -3)
            lines.append(self.rng.choice([f"compute {seconds * 1e9:.6g}"] * 3 + [f"sleep {seconds:.6g}"]))

    def _message(self):
        src, dst = self.rng.sample(range(self.ranks), 2)
        tag, count, datatype = self.rng.randrange(self._tags), self._count(), self._type()
        for rank, peer, action in ((src, dst, "send"), (dst, src, "recv")):
            nonblocking = self.rng.random() < 0.6
            self.lines[rank].append(f"{'i' if nonblocking else ''}{action} {peer} {tag} {count} {datatype}")
            if nonblocking:
                self._pending[rank].append(f"wait {src} {dst} {tag}")

    def _wait(self):
        for lines, pending in zip(self.lines, self._pending, strict=True):
            if self.rng.random() < 0.2:
                lines.append("waitall")
                pending.clear()
            elif pending:
                lines.append(pending.pop(self.rng.randrange(len(pending))))

    def _shift(self):
        hop, count, datatype = self.rng.randrange(self.ranks), self._count(), self._type()
        for rank, lines in enumerate(self.lines):
            dst, src = (rank + hop) % self.ranks, (rank - hop) % self.ranks
            lines.append(f"sendRecv {count} {dst} {count} {src} {datatype} {datatype}")

    def _collective(self):
        count, root, one = self._count(1), self.rng.randrange(self.ranks), self._type()
        flops, two = self.rng.choice([0, 1e5]), f"{one} {one}"
        pairs = [[self._count() * self.rng.randrange(2) for _ in self.lines] for _ in self.lines]
        counts = [self._count(1) for _ in self.lines]
        every = _joined(counts)
        forms = [
            lambda _: "barrier",
            lambda _: f"bcast {count} {root} {one}",
            lambda _: f"reduce {count} {flops} {root} {one}",
            *(lambda _, name=name: f"{name} {count} {flops} {one}" for name in self._reductions),
            *(lambda _, name=name: f"{name} {count} {count} {two}" for name in ("alltoall", "allgather")),
            *(lambda _, name=name: f"{name} {count} {count} {root} {two}" for name in ("gather", "scatter")),
            lambda _: f"reducescatter {every} {flops} {one}",
            lambda rank: f"gatherv {counts[rank]} {every} {root} {two}",
            lambda rank: f"scatterv {every} {counts[rank]} {root} {two}",
            lambda rank: f"allgatherv {counts[rank]} {every}",
            lambda rank: f"allgatherv {counts[rank]} {every} {two}",
            lambda rank: (
                f"allgatherv {counts[rank]} {every} {two} {_joined(sum(counts[:k]) for k in range(self.ranks))}"
            ),
            lambda rank: f"alltoallv {_totalled(pairs[rank])} {_totalled([row[rank] for row in pairs])} {two}",
        ]
        form = self.rng.choice(forms)
        for rank, lines in enumerate(self.lines):
            lines.append(form(rank))


def _joined(counts):
    return " ".join(map(str, counts))


def _totalled(counts):
    return _joined([sum(counts), *counts])
