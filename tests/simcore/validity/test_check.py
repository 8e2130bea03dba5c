import numpy as np
import pytest

from simcore import load_platform
from simcore.algorithms.registry import define
from simcore.cases import Case, run_cases
from simcore.status import Status

PLATFORM = load_platform({"topology": "crossbar", "nodes": 512, "bandwidth": "1GB/s", "latency": "1us"})


def outcome(collective, function, ranks=8, size=64, **options):
    case = Case(PLATFORM, define(collective, "mine", function), np.arange(ranks), [size], **options)
    return run_cases([case], check=True)[0][0]


def doubling(distances, fraction=1):
    def allreduce(comm, call):
        for distance in distances:
            comm.sendrecv(comm.rank ^ distance, call.nbytes * fraction, comm.rank ^ distance)
            comm.reduce(call.nbytes * fraction)

    return allreduce


def test_a_right_schedule_is_done():
    assert outcome("allreduce", doubling([1, 2, 4])).status == Status.DONE


@pytest.mark.parametrize("ranks", [8, 512])
def test_a_skipped_round_leaves_data_behind_but_keeps_its_time(ranks):
    found = outcome("allreduce", doubling([2**k for k in range(ranks.bit_length() - 2)]), ranks)
    assert (found.status, found.reason) == (
        Status.INVALID,
        f"no chain of messages takes rank {ranks // 2}'s data to rank 0",
    )
    assert 0 < found.seconds < 1


def test_too_few_bytes():
    found = outcome("allreduce", doubling([1, 2, 4], fraction=1 / 4))
    assert found.reason == "rank 0 receives 48 bytes, but the collective needs 64"


def test_an_empty_message_carries_no_data_but_does_carry_a_barrier():
    def last_round_empty(comm, call):
        doubling([1, 2])(comm, call)
        doubling([4], fraction=0)(comm, call)

    assert "no chain" in outcome("allreduce", last_round_empty).reason
    assert outcome("barrier", last_round_empty).status == Status.DONE
    assert "no chain" in outcome("barrier", doubling([1, 2])).reason


def test_data_cannot_be_passed_on_before_it_arrives():
    def forward_first(comm, call):
        comm.sendrecv(comm.rank + 1, call.nbytes, comm.rank - 1)

    assert outcome("bcast", forward_first).reason == "no chain of messages takes rank 0's data to rank 2"


def test_a_receive_that_nobody_waits_for_delivers_nothing():
    def no_wait(comm, call):
        comm.irecv(comm.rank - 1)
        comm.send(comm.rank + 1, call.nbytes)

    assert outcome("bcast", no_wait, ranks=2).reason == "rank 1 receives 0 bytes, but the collective needs 64"


def test_unmatched_messages():
    def spare_send(comm, call):
        doubling([1, 2, 4])(comm, call)
        comm.send(5, 8, where=comm.rank == 3)

    def spare_receive(comm, call):
        doubling([1, 2, 4])(comm, call)
        comm.recv(5, where=comm.rank == 3)

    found = outcome("allreduce", spare_send)
    assert found.reason == "nothing matches rank 3's send to rank 5"
    assert np.isfinite(found.seconds)
    assert outcome("allreduce", spare_receive).reason == "nothing matches rank 3's receive from rank 5"


def test_sends_that_wait_for_each_other_deadlock_once_they_are_large():
    def send_first(comm, call):
        comm.send(comm.rank ^ 1, call.nbytes)
        comm.recv(comm.rank ^ 1)
        comm.reduce(call.nbytes)

    assert outcome("allreduce", send_first, ranks=2).status == Status.DONE
    found = outcome("allreduce", send_first, ranks=2, size=2**20)
    assert (found.status, found.reason, found.seconds) == (Status.INVALID, "the ranks deadlock", np.inf)


def test_ranks_without_data_need_not_send():
    def from_one_rank(comm, call):
        comm.send(0, call.blocks(comm)[2], where=comm.rank == 2)
        comm.recv(2, where=comm.rank == 0)

    assert outcome("gatherv", from_one_rank, ranks=4, weights=[1, 0, 3, 0]).status == Status.DONE
    assert outcome("gatherv", from_one_rank, ranks=4, weights=[1, 1, 3, 0]).status == Status.INVALID


def test_a_scan_runs_upwards_only():
    def chain(step):
        def scan(comm, call):
            comm.recv(comm.rank - step)
            comm.reduce(call.nbytes)
            comm.send(comm.rank + step, call.nbytes)

        return scan

    assert outcome("scan", chain(1)).status == Status.DONE
    assert outcome("scan", chain(-1)).status == Status.INVALID
