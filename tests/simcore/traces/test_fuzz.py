"""Damaged traces replay or raise an InputError that says where."""

import math
import random

import pytest

import simcore
from simcore.errors import InputError
from simcore.traces.names import NAMES
from tests.simcore.traces.programs import PLAIN, RandomProgram

ROUNDS = 500
WORDS = ["", "0", "1", "2", "3", "7", "-1", "-333", "-444", "-555", "-666", "1.5", "1e6", "1e12", "1e30", "1e999"]
WORDS += [
    "1e-320",
    "nan",
    "inf",
    "0x10",
    "1_0",
    "9" * 30,
    "\u0663",
    "\u00b2",
    "p1",
    "#",
    "\0",
    "\ufeff",
    "\x0c",
    "\u2028",
]
OLD = [
    "p0 send p1 1e6\np1 Irecv p0\np1 compute 5\np1 wait\np0 allReduce 8 1\np1 allReduce 8 1\n",
    "0 Isend 1 5 0\n0 test\n0 wait\n1 recv 0 5 0\n0 allGatherV 5 5 5 0 5 1 1\n1 allGatherV 5 5 5 0 5 1 1\n",
    "0 isend 1 3 80 26\n0 wait 1 2 3\n1 irecv 0 3 80 26\n1 test\n1 wait 1 2 3\n",
    "0 allToAllV 2 1 1 0 1 2 1 1 0 1\n1 allToAllV 2 1 1 0 1 2 1 1 0 1\n",
    "0 init\n0 igather 16 16 1 -1 26\n0 irecv -333 0 8 0\n0 test -333 -333 -446\n0 ireducescatter 0 0 5\n"
    "1 init\n1 igather 16 16 1 -1 26\n1 sendRecv 8 -333 8 -333 0 0\n1 wait 0 0 -446\n1 ireducescatter 0 0 5\n",
]


def damaged(rng, text):
    lines = [line.split(" ") for line in text.splitlines()]
    line = rng.choice(lines)
    at = rng.randrange(len(line))
    # A collective's lines must change alike to get past the check that the ranks agree.
    alike = [other for other in lines if other[1:2] == line[1:2]] if at and rng.random() < 0.5 else [line]
    match rng.randrange(7):
        case 0:
            lines.insert(rng.randrange(len(lines)), line[:] if rng.random() < 0.5 else lines.pop(lines.index(line)))
        case 1:
            line[:] = ["#"]
        case 2:
            return text[: (cut := rng.randrange(len(text)))] + chr(rng.randrange(256)) + text[cut + 1 :]
        case kind:
            word = rng.choice(sorted(NAMES) if at == 1 else WORDS)
            for words_of_rank in alike:
                words_of_rank[at : {3: at, 4: None}.get(kind, at + 1)] = [word]
    return "".join(" ".join(line) + "\n" for line in lines)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("selector", ["simgrid.default", "simgrid.mpich", "openmpi.default", "mpich.default"])
def test_damaged_traces(tmp_path, selector):
    rng, platform, path = random.Random(selector), simcore.load_platform(PLAIN | {"nodes": 3}), tmp_path / "fuzz.txt"
    replayed = 0
    for seed in range(ROUNDS):
        text = rng.choice(OLD) if seed % 4 == 0 else RandomProgram(seed, rng.randint(2, 4), 4).text()
        for _ in range(rng.randint(1, 2)):
            text = damaged(rng, text)
        path.write_text(text)
        try:
            replay = simcore.replay(platform, path, selector=selector)
        except InputError as error:
            assert "fuzz.txt" in str(error), text
        else:
            assert math.isfinite(replay.seconds), text
            assert replay.ends == pytest.approx(replay.compute + replay.sleep + replay.waiting), text
            replayed += 1
    assert ROUNDS / 10 < replayed < ROUNDS * 0.7
