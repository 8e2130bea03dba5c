import random
import subprocess

import pytest

import simcore
from simcore.errors import InputError
from simcore.traces import ReplayCase, named_selector, place_ranks, run_replays
from simcore.traces.names import COLLECTIVES
from tests.needs import DATA, needs_program
from tests.simcore.traces.programs import PLAIN, RandomProgram, message, on_each, parsed, replayed

CALIBRATED = DATA / "platforms" / "calibrated.xml"
LARGE = message(10**6)
BCAST, WAIT = "ibcast 1e6 0 2", "wait -333 -333 -3335"


def test_a_collective_runs_beside_the_computation():
    replay = simcore.replay(simcore.load_platform(PLAIN), DATA / "traces" / "trace-iallreduce.txt")
    alone = replayed(on_each(2, "allreduce 1024 0 0"))
    assert (replay.ends.tolist(), replay.compute.tolist()) == (pytest.approx(alone.ends.tolist()), [1e-3] * 2)
    assert replay.collectives["iallreduce"].seconds == pytest.approx(alone.collectives["allreduce"].seconds)
    hidden = replayed(on_each(2, "iallreduce 1024 0 0", "compute 1e9", "waitall"))
    assert hidden.ends.tolist() == [1, 1]
    assert hidden.collectives == replay.collectives


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        (on_each(2, BCAST), [LARGE] * 2),
        (on_each(2, BCAST, WAIT, "sleep 1"), [1 + LARGE] * 2),
        (on_each(2, BCAST, "sleep 1", WAIT), [1, 1]),
        (f"0 sleep 1; 0 {BCAST}; 1 {BCAST}; 1 sleep 0.5; 1 {WAIT}; 1 sleep 2", [1 + LARGE, 3 + LARGE]),
        # The root starts it and goes on to a message that the other rank needs first.
        (f"0 {BCAST}; 0 send 1 0 100; 1 recv 0 0 100; 1 {BCAST}", [message(100) + LARGE] * 2),
        # Two share the links, but not the latency.
        (on_each(2, BCAST, BCAST, "waitall"), [2 * LARGE - 2e-3] * 2),
        (on_each(2, BCAST, "bcast 1e6 0 2"), [2 * LARGE - 2e-3] * 2),
        (on_each(1, BCAST, "sleep 1", WAIT), [1]),
    ],
)
def test_end_times(text, ends):
    assert replayed(text).ends.tolist() == pytest.approx(ends, rel=1e-9)


def test_a_wait_takes_the_collective_that_its_tag_names():
    lines = ["ibcast 1e9 0 2", "ibcast 1e9 0 2", "ireduce 0 0 0 2", "wait {rank} {rank} -113", "sleep 5"]
    assert replayed(on_each(2, *lines)).seconds == pytest.approx(5 + message(0))


def test_a_deadlock_names_the_collective():
    with pytest.raises(InputError, match=r"rank 0 at t, line 2: waits for its ibcast \(line 1\)"):
        replayed(f"0 {BCAST}; 0 {WAIT}; 0 send 1 0 8; 1 recv 0 0 8; 1 {BCAST}")
    with pytest.raises(InputError, match="different collectives"):
        parsed("0 ibarrier; 1 barrier")


def nonblocking(seed, wait):
    """A random program whose collectives are followed by a wait with this chance, and that program itself."""
    program, rng = RandomProgram(seed, 5, 60), random.Random(seed)
    text = ""
    for line in program.text().splitlines():
        rank, name, *arguments = line.split()
        if name not in COLLECTIVES:
            text += f"{line}\n"
            continue
        text += f"{rank} i{name} {' '.join(arguments)}\n"
        if rng.random() < wait:
            text += f"{rank} wait 0 0 {simcore.traces.names.WAIT_TAGS[f'i{name}']}\n"
    return text, program.text()


@pytest.mark.parametrize("selector", ["simgrid.default", "openmpi.default", "mpich.default", "openmpi.linear_sync"])
def test_one_that_is_waited_for_at_once_takes_the_time_of_the_blocking_one(selector):
    platform = simcore.load_platform(CALIBRATED)
    texts = [text.replace(" 100000.0 ", " 0 ") for text in nonblocking(len(selector), 1)]
    beside, blocking = (simcore.replay(platform, parsed(text), selector=selector) for text in texts)
    assert len(beside.collectives) > 3
    assert beside.ends == pytest.approx(blocking.ends, rel=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        *(nonblocking(seed, 0.3)[0] for seed in range(3)),
        "0 Ssend 1 0 8 2; 0 sleep 1; " + "1 compute 1e5; " * 200 + "1 recv 0 0 8 2",
    ],
    ids=["0", "1", "2", "a small synchronous send"],
)
def test_windows_change_no_time(monkeypatch, text):
    trace, platform = parsed(text), simcore.load_platform(CALIBRATED)
    case = ReplayCase(platform, place_ranks(platform, trace.ranks), named_selector("openmpi.linear_sync"))
    whole = simcore.replay(platform, trace, selector=case.selector).seconds
    monkeypatch.setattr("simcore.traces.program.WINDOW", 24)
    assert run_replays(trace, [case])[0].seconds == pytest.approx(whole, rel=1e-9)


CALLS = {
    "Barrier": "",
    "Bcast": "a, 7, D, 1,",
    "Reduce": "a, b, 7, D, MPI_SUM, 1,",
    **dict.fromkeys(("Allreduce", "Scan", "Exscan", "Reduce_scatter_block"), "a, b, 7, D, MPI_SUM,"),
    "Reduce_scatter": "a, b, n, D, MPI_SUM,",
    **dict.fromkeys(("Alltoall", "Allgather"), "a, 7, D, b, 7, D,"),
    **dict.fromkeys(("Gather", "Scatter"), "a, 7, D, b, 7, D, 1,"),
    "Gatherv": "a, n[r], D, b, n, at, D, 1,",
    "Scatterv": "a, n, at, D, b, n[r], D, 1,",
    "Allgatherv": "a, n[r], D, b, n, at, D,",
    "Alltoallv": "a, n, at, D, b, m, at, D,",
    "Alltoallw": "a, n, at, types, b, m, at, types,",
}
PROGRAM = """#include <mpi.h>
int main(int argc, char **argv) {
    int r;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &r);
    double a[999] = {0}, b[999];
    int n[] = {10, 20, 30}, m[] = {n[r], n[r], n[r]}, at[] = {0, 320, 640};
    MPI_Datatype D = MPI_DOUBLE, types[] = {D, D, D};
    MPI_Request q;
    CALLS
    return MPI_Finalize();
}
"""


@needs_program("smpicc", "smpirun")
def test_all_that_simgrid_records(tmp_path):
    calls = [f"MPI_{name}({arguments} MPI_COMM_WORLD);" for name, arguments in CALLS.items()]
    calls += [
        f"MPI_I{name.lower()}({arguments} MPI_COMM_WORLD, &q); MPI_Wait(&q, MPI_STATUS_IGNORE);"
        for name, arguments in CALLS.items()
    ]
    (tmp_path / "app.c").write_text(PROGRAM.replace("CALLS", "\n".join(calls)))
    record = f"smpirun -np 3 -platform {DATA}/platforms/backbone.xml -trace-ti -trace-file app.index"
    for command in ("smpicc app.c -o app", f"{record} --cfg=smpi/simulate-computation:no ./app"):
        subprocess.run(command.split(), cwd=tmp_path, capture_output=True, timeout=300, check=True)
    trace = simcore.traces.read_trace(tmp_path / "app.index")
    made = [trace.all_calls[call] for call in trace.sequence]
    blocking, beside = made[: len(CALLS)], made[len(CALLS) :]
    assert [(f"i{call.name}", call.key) for call in blocking] == [(call.name, call.key) for call in beside]
    assert blocking[list(CALLS).index("Reduce_scatter_block")].size == 56
    waits = trace.rows.until[trace.rows.until >= 0]
    assert (trace.warnings, waits.size) == ((), 3 * len(CALLS))
    assert (trace.rows.until[waits - 1] == waits).all()
