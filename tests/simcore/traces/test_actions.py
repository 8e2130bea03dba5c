"""What each action does, against times worked out by hand."""

import numpy as np
import pytest

import simcore
from simcore.errors import InputError
from tests.simcore.traces.programs import PLAIN, message, parsed, replayed

SMALL, LARGE = message(100), message(10**6)


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("0 compute 2e9; 1 sleep 0.5", [2, 0.5]),
        ("0 init; 0 comm_size 2; 0 location a.c 7; 0 finalize; 0 sleep 1; 1 comm_dup", [1, 0]),
        ("0 send 1 0 100; 1 recv 0 0 100", [0, SMALL]),
        ("0 send 1 0 100; 1 sleep 1; 1 recv 0 0 100", [0, 1]),
        ("0 send 1 0 1e6; 1 sleep 1; 1 recv 0 0 1e6", [1 + LARGE] * 2),
        ("0 Ssend 1 0 100; 1 sleep 1; 1 recv 0 0 100", [1 + SMALL] * 2),
        ("0 ISsend 1 0 100; 0 sleep 0.5; 0 wait 0 1 0; 1 sleep 1; 1 recv 0 0 100", [1 + SMALL] * 2),
        ("0 send 1 0 100; 1 recv 0 0 1e6", [0, SMALL]),
        ("0 isend 1 0 1e6; 0 sleep 1; 0 wait 0 1 0; 1 recv 0 0 1e6", [1, LARGE]),
        ("0 isend 1 0 1e6; 1 irecv 0 0 1e6", [LARGE] * 2),
        ("0 sendRecv 100 1 1e6 1; 1 sendRecv 1e6 0 100 0", [LARGE] * 2),
        ("0 sendRecv 1e6 0 1e6 0", [0]),
        ("0 sendRecv 1e6 1 0 -666; 1 recv 0 0 1e6", [LARGE] * 2),
        ("0 send -666 0 1e6; 0 irecv -666 0 8; 0 wait -666 0 0; 0 isend -333 0 1e6; 0 waitall", [0]),
        ("0 send 1 0 100; 1 recv 0 0 -1", [0, SMALL]),
        ("0 send 1 0 100; 1 sleep 1; 1 recv 0 0 -1", [0, 1.0001]),
        ("0 reduce 100 1e9; 1 reduce 100 2e9", [SMALL + 1, 2]),
    ],
)
def test_end_times(text, ends):
    assert replayed(text).ends.tolist() == pytest.approx(ends, rel=1e-12)


def test_tags_keep_messages_apart_and_one_tag_keeps_its_order():
    sends = "0 send 1 {} 100; 0 sleep 1; 0 send 1 {} 100; 1 recv 0 7 100; 1 sleep 5; 1 recv 0 {} 100"
    assert replayed(sends.format(3, 7, 3)).seconds == pytest.approx(6 + SMALL)
    assert replayed(sends.format(7, 7, 7)).seconds == pytest.approx(5 + SMALL)


@pytest.mark.parametrize(
    ("waits", "first_wait_ends"),
    [("wait 0 1 0", 0), ("wait 0 1 0; 1 wait 0 1 0", 1), ("wait 0 1 5", 2), ("waitall 1", 2)],
)
def test_a_wait_takes_the_oldest_request_of_its_key_and_waitall_all(waits, first_wait_ends):
    sends = "0 send 1 0 100; 0 sleep 1; 0 send 1 0 100; 0 sleep 1; 0 send 1 5 100"
    receives = "1 irecv 0 5 100; 1 irecv 0 0 100; 1 irecv 0 0 100"
    assert replayed(f"{sends}; {receives}; 1 {waits}; 1 sleep 10").seconds == pytest.approx(
        first_wait_ends + SMALL + 10
    )


def test_only_the_first_test_of_a_request_takes_time_and_it_stays_pending():
    start = "0 sleep 1; 0 send 1 0 100; 1 irecv 0 0 100; 1 test 0 1 9; 1 test 0 1 0; 1 test 0 1 0"
    assert replayed(f"{start}; 1 sleep 5").seconds == pytest.approx(5.0001, rel=1e-12)
    assert replayed(f"{start}; 1 wait 0 1 0; 1 sleep 5").seconds == pytest.approx(6 + SMALL, rel=1e-12)


@pytest.mark.parametrize(
    ("init", "datatype", "nbytes"),
    [("", "", 1), ("0", "", 8), ("0", "2", 1), ("", "0", 8), ("", "1", 4), ("", "3", 2), ("", "26", 16), ("", "-1", 0)],
)
def test_datatypes(init, datatype, nbytes):
    text = f"0 init {init}; 1 init {init}; 0 send 1 0 5e4 {datatype}; 1 recv 0 0 5e4 {datatype}"
    assert replayed(text).seconds == pytest.approx(message(50000 * nbytes), rel=1e-12)


def test_computing_ranks_share_their_hosts_cores_and_sleeping_ones_do_not():
    text = "0 compute 1e9; 1 compute 1e9; 2 compute 2e9; 3 sleep 1"
    shared = replayed(text, ["n0"], cores=2)
    assert shared.ends.tolist() == pytest.approx([1.5, 1.5, 2.5, 1])
    assert shared.compute.tolist() == pytest.approx([1.5, 1.5, 2.5, 0])
    assert replayed(text, ["n0", "n1"], cores=2).ends.tolist() == pytest.approx([1, 1, 2, 1])


def test_without_computation_only_the_flops_of_reductions_count():
    off = {"simulate_computation": False}
    assert replayed("0 compute 5e9; 0 allreduce 1 1e9", protocol=off).seconds == pytest.approx(1)


WEIGHTS = np.array([1, 3, 2])
PAIRS = np.array([[0, 1, 2], [3, 0, 1], [2, 2, 0]])
COUNTS, EVERY = (WEIGHTS * 1000).tolist(), "1000 3000 2000"


def totalled(counts):
    return " ".join(map(str, [counts.sum() * 1000, *counts * 1000]))


@pytest.mark.parametrize(
    ("collective", "lines", "keywords"),
    [
        ("barrier", "barrier", {}),
        ("bcast", "bcast 1000 2 0", {"root": 2}),
        ("reduce", "reduce 1000 0 1 0", {"root": 1}),
        *((name, f"{name} 1000 0 0", {}) for name in ("allreduce", "scan", "exscan")),
        *((name, f"{name} 1000 1000 0 0", {}) for name in ("alltoall", "allgather")),
        *((name, f"{name} 1000 1000 1 0 0", {"root": 1}) for name in ("gather", "scatter")),
        ("gather", ["gather 1000 1 0 0", "gather 1000 1000 1 0 0", "gather 1000 1 0 0"], {"root": 1}),
        ("reduce_scatter", f"reducescatter {EVERY} 0 0", {"weights": WEIGHTS}),
        ("gatherv", [f"gatherv {count} {EVERY} 2 0 0" for count in COUNTS], {"weights": WEIGHTS, "root": 2}),
        (
            "scatterv",
            [f"scatterv {EVERY if count == 3000 else '0 0 0'} {count} 1 0 0" for count in COUNTS],
            {"weights": WEIGHTS, "root": 1},
        ),
        *(
            ("allgatherv", [f"allgatherv {count * scale} {every} {rest}" for count in COUNTS], {"weights": WEIGHTS})
            for scale, every, rests in [(1, EVERY, ["0 0", "0 0 0 1000 4000"]), (8, "8e3 24e3 16e3", ["", "0 8 32"])]
            for rest in rests
        ),
        (
            "alltoallv",
            [f"alltoallv {totalled(PAIRS[rank])} {totalled(PAIRS[:, rank])} 0 0" for rank in range(3)],
            {"weights": PAIRS},
        ),
    ],
)
def test_a_collective_takes_as_long_as_the_same_call_alone(collective, lines, keywords):
    lines = [lines] * 3 if isinstance(lines, str) else lines
    text = "; ".join(f"{rank} {line}" for rank, line in enumerate(lines))
    platform = simcore.load_platform(PLAIN)
    for selector in ("simgrid.default", "openmpi.default", "mpich.default"):
        (alone,) = simcore.simulate(platform, collective, selector, platform.hosts[:3], [8000], **keywords)
        replay = replayed(text, None, selector)
        assert replay.seconds == pytest.approx(alone, rel=1e-12)
        assert list(replay.collectives) == [collective]


def test_the_breakdown():
    both = "{0} compute {1}; {0} barrier; {0} sleep 0.25; {0} bcast 1e6; {0} bcast 1e6"
    replay = replayed(f"{both.format(0, 1e9)}; {both.format(1, 3e9)}", None, "openmpi.binomial")
    empty = message(0)
    assert (replay.compute.tolist(), replay.sleep.tolist()) == ([1, 3], [0.25, 0.25])
    assert replay.waiting.tolist() == pytest.approx([2 + empty + 2 * LARGE, empty + 2 * LARGE])
    barrier, bcast = replay.collectives.values()
    assert (barrier.calls, barrier.seconds) == (1, pytest.approx(1 + empty / 2))
    assert (bcast.calls, bcast.seconds) == (2, pytest.approx(2 * LARGE + empty / 2))
    assert bcast.algorithms == ("openmpi.binomial",)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "0 init; 0 recv 1 0 8; 0 send 1 0 8; 1 recv 0 0 8; 1 send 0 0 8; 2 sleep 1",
            "deadlock in t: 2 of 3 ranks cannot go on\n"
            "  rank 0 at t, line 2: waits for its receive from rank 1\n"
            "  rank 1 at t, line 4: waits for its receive from rank 0$",
        ),
        (
            "0 barrier; 1 irecv 0 4 8; 1 wait 0 1 4; 1 barrier",
            r"rank 1 at t, line 3: waits for its receive from rank 0 \(line 2\), which has no match\n"
            "  rank 0 at t, line 1: barrier",
        ),
        ("0 send 1 0 1e6; 1 init", "rank 0 at t, line 1: waits for its send to rank 1, which has no match"),
        ("0 irecv 1 0 8; 0 finalize; 1 init", r"rank 0 at t, line 2: waits for its receive from rank 1 \(line 1\)"),
        ("0 barrier; 1 init", "deadlock: rank 1 ends after 0 collectives.*\n  rank 0 at t, line 1: barrier"),
        ("0 barrier; 1 bcast 1", "different collectives.*\n  rank 0 at t, line 1: barrier\n  rank 1 at t, line 2"),
        ("0 bcast 1 0; 1 bcast 1 1", "different roots"),
        ("; ".join(f"{rank} recv {(rank + 1) % 20} 0 8" for rank in range(20)), "20 of 20(.*\n){9}  and 12 more ranks"),
    ],
)
def test_a_deadlock_names_the_stuck_ranks_and_their_lines(text, expected):
    with pytest.raises(InputError, match=expected):
        replayed(text)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("0 init; 0 wait 0 0 1; 0 wait 0 0 2", "t, line 2: this wait matches no pending request"),
        ("0 init; 11 init", "t: of the ranks 0 to 11, rank 1 has no line, nor have 9 others"),
        ("0 send 1 0 8; 1 init", "t, line 1: no rank receives this message"),
        ("0 allreduce 1 0; 1 allreduce 2 0", "t, line 1: the ranks give this collective different sizes"),
        ("0 send 1 0 8 -1; 1 recv 0 0 8 -1", "t: derived datatypes"),
    ],
)
def test_warnings(text, warning):
    (only,) = parsed(text).warnings
    assert only.startswith(warning)
    assert replayed(text).warnings == (only,)
