"""Selectors, placement, and replays side by side."""

import pytest

import simcore
from simcore.algorithms.registry import resolve
from simcore.errors import InputError, TooLarge
from simcore.network import with_settings
from simcore.status import Status
from simcore.traces import ReplayCase, named_selector, place_ranks, run_replays
from tests.needs import DATA
from tests.simcore.network.platforms import cluster_xml, parse
from tests.simcore.traces.programs import PLAIN, RandomProgram, message, on_each, parsed, replayed

CALIBRATED = DATA / "platforms" / "calibrated.xml"
TWO_CALLS = "; ".join(f"{rank} allreduce 1e5 0 0; {rank} bcast 1e5" for rank in range(6))


def case(platform, ranks, selector="simgrid.default", hosts=None):
    return ReplayCase(platform, place_ranks(platform, ranks, hosts), named_selector(selector))


def test_one_algorithm_serves_the_collectives_that_have_it_and_its_librarys_default_the_rest():
    default, chain = (replayed(TWO_CALLS, None, label) for label in ("openmpi.default", "openmpi.chain(fanout=2)"))
    assert chain.collectives["bcast"].algorithms == ("openmpi.chain(fanout=2)",)
    assert chain.collectives["allreduce"] == default.collectives["allreduce"]
    assert chain.seconds != default.seconds


@pytest.mark.parametrize(
    ("selector", "error"),
    [
        ("openmpi", "did you mean 'openmpi.default'"),
        ("openmpi.rign", "did you mean 'openmpi.ring'"),
        ("openmpi.ring(radix=2)", "radix"),
        ("simgrid.pair", "t, line 1: alltoall simgrid.pair needs .*; choose another selector"),
    ],
)
def test_bad_selectors(selector, error):
    with pytest.raises(InputError, match=error):
        replayed("0 alltoall 1 1; 1 alltoall 1 1; 2 alltoall 1 1", None, selector)


@pytest.mark.parametrize("hosts", [[], "hosts.txt", CALIBRATED, 4])
def test_hosts_that_are_no_list(hosts):
    with pytest.raises(InputError, match="a host name for each rank"):
        simcore.replay(simcore.load_platform(PLAIN), parsed(TWO_CALLS), hosts)


def test_a_platform_that_was_not_loaded():
    with pytest.raises(InputError, match="give what load_platform returns"):
        simcore.replay(CALIBRATED, parsed(TWO_CALLS))


def test_a_call_that_would_never_finish_is_refused():
    with pytest.raises(TooLarge, match=r"t, line 1: bcast simgrid\.NTSL takes .* steps for 1,000,000,000,000 bytes"):
        replayed("0 bcast 1e12; 1 bcast 1e12", None, "simgrid.NTSL")


def test_ranks_are_placed_as_smpirun_does_on_a_simgrid_file_and_in_order_on_ours():
    assert place_ranks(simcore.load_platform(CALIBRATED), 4).tolist() == [0, 1, 10, 100]
    ours = simcore.load_platform(PLAIN | {"nodes": 12})
    assert place_ranks(ours, 14).tolist() == [*range(12), 0, 1]
    assert place_ranks(ours, 3, ["n5", "n2"]).tolist() == [5, 2, 5]
    for hosts in ("n0", [], ["n12"]):
        with pytest.raises(InputError, match="host"):
            place_ranks(ours, 3, hosts)


@pytest.mark.parametrize("accuracy", ["exact", "fast"])
def test_a_replay_does_not_depend_on_those_beside_it(accuracy):
    trace, platform = parsed(RandomProgram(2, 5, 40).text()), simcore.load_platform(CALIBRATED)
    changes = [{}, {"bandwidth": "10Gbps"}, {"protocol.eager_threshold": 0}, {"protocol.copy_per_byte": "1ns"}]
    cases = [case(with_settings(platform, change), 5) for change in changes]
    cases += [case(platform, 5, "mpich.default"), case(with_settings(platform, {"cores": 1}), 5, hosts=["n0", "n99"])]
    together = [outcome.seconds for outcome in run_replays(trace, cases, accuracy)]
    assert together == [run_replays(trace, [one], accuracy)[0].seconds for one in cases]
    assert len(set(together)) == len(cases)


@pytest.mark.parametrize("selector", ["simgrid.default", "openmpi.default", "mpich.default", "openmpi.linear_sync"])
def test_windows_change_no_time(monkeypatch, selector):
    trace, platform = parsed(RandomProgram(3, 6, 80).text()), simcore.load_platform(CALIBRATED)
    whole = simcore.replay(platform, trace, selector=selector).seconds
    monkeypatch.setattr("simcore.traces.program.WINDOW", 24)
    assert run_replays(trace, [case(platform, 6, selector)])[0].seconds == pytest.approx(whole, rel=1e-9)


@pytest.mark.parametrize("room", [0, 100, 2**20])
def test_calls_that_differ_only_in_size_keep_their_own(monkeypatch, room):
    monkeypatch.setattr("simcore.traces.expansions._KEPT_OPERATIONS", room)
    sizes = [2000, 3000, 2000, 5000, 3000] * 12
    lines = [f"bcast {size} {at % 2}" for at, size in enumerate(sizes)]
    assert replayed(on_each(2, *lines)).seconds == pytest.approx(sum(map(message, sizes)))


def test_fast_is_close_to_exact():
    trace, platform = parsed(RandomProgram(4, 8, 80).text()), simcore.load_platform(CALIBRATED)
    exact, fast = (simcore.replay(platform, trace, accuracy=accuracy).seconds for accuracy in ("exact", "fast"))
    assert fast == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize(("line", "bandwidth"), [("allreduce 1 0 0", "100Gbps"), ("alltoall 1 1 0 0", "10Gbps")])
def test_fast_neglects_the_sharing_of_tiny_messages_only_while_they_are_few(line, bandwidth):
    trace = parsed("; ".join(f"{rank} {line}" for rank in range(64)))
    platform = with_settings(DATA / "platforms" / "crossbar.xml", {"bandwidth": bandwidth})
    exact, fast = (simcore.replay(platform, trace, accuracy=accuracy).seconds for accuracy in ("exact", "fast"))
    assert fast == pytest.approx(exact, rel=0.02)


def test_a_send_and_a_later_receive_are_no_swap():
    protocol = {"exchange_per_byte": "1ms"}
    in_turn = replayed("0 send 1 0 100; 0 recv 1 0 100; 1 recv 0 0 100; 1 send 0 0 100", protocol=protocol)
    swap = replayed("0 sendRecv 100 1 100 1; 1 sendRecv 100 0 100 0", protocol=protocol)
    assert (in_turn.seconds, swap.seconds) == pytest.approx((2 * message(100), message(100) + 0.1))


@pytest.mark.filterwarnings("error")
def test_a_host_without_speed_can_send_but_not_compute():
    platform = parse(cluster_xml(speed="0f"))
    assert simcore.replay(platform, parsed("0 compute 0; 0 barrier; 1 barrier")).compute.tolist() == [0, 0]
    with pytest.raises(InputError, match=r"t, line 2: 'n1' has speed 0 in test\.xml"):
        simcore.replay(platform, parsed("0 init; 1 compute 1"))


def test_each_replay_has_its_own_status():
    trace = parsed("0 send 1 0 2000; 0 recv 1 0 2000; 1 send 0 0 2000; 1 recv 0 0 2000; 2 init")
    hosts = "".join(f'<host id="{name}" speed="1Gf"/>' for name in "ab")
    platforms = [
        simcore.load_platform(PLAIN),
        parse(f'<zone id="z" routing="Full">{hosts}</zone>'),
        with_settings(PLAIN, {"protocol.eager_threshold": "4KiB"}),
    ]
    stuck, unrouted, done = run_replays(trace, [case(platform, 3) for platform in platforms])
    assert (stuck.status, unrouted.status, done.status) == (Status.INVALID, Status.FAILED, Status.DONE)
    assert "rank 1 at t, line 3" in stuck.reason
    assert "no route from 'a' to 'b'" in unrouted.reason


@pytest.mark.parametrize("line", ["bcast 1000 0 6", "ibcast 1000 0 6"])
@pytest.mark.parametrize(("share", "status"), [(1, Status.DONE), (0.5, Status.INVALID)])
def test_a_users_algorithm_is_built_once_and_checked(line, share, status):
    built = []

    def chain(comm, call):
        built.append(call.nbytes)
        comm.recv(comm.rank - 1)
        comm.send(comm.rank + 1, call.nbytes * share)

    platform = with_settings(PLAIN, {"protocol.call_overhead": "1us"})
    users = ReplayCase(platform, place_ranks(platform, 3), lambda *_: resolve("bcast", chain))
    (outcome,) = run_replays(parsed(on_each(3, line, "waitall")), [users])
    assert (built, outcome.status) == ([1000], status)
    assert outcome.reason == (
        "" if share == 1 else "t, line 1: rank 1 receives 500 bytes, but the collective needs 1,000"
    )
