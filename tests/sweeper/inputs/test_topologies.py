"""Slurm's and InfiniBand's files as platforms."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simcore
import sweeper
from simcore.errors import InputError
from sweeper.inputs.node_list import expand
from sweeper.inputs.topologies.files import read_topology
from tests.needs import DATA
from tests.sweeper.helpers import sweep
from tests.sweeper.libraries.helpers import command

FILES = DATA / "topologies"
CABLES = {"bandwidth": "100Gbps", "latency": "1us"}


@pytest.fixture(autouse=True)
def files(workdir):
    shutil.copytree(FILES, workdir, dirs_exist_ok=True)


def load(file, **keys):
    return sweeper.resolve_platform({"defaults": [file]} | CABLES | keys)


def hops(platform, src, dst):
    return len(platform.route(src, dst).links)


def test_a_tree(caplog):
    platform = load("topology.conf")
    assert len(platform.hosts) == 18 + 14 + 9 + 8 + 2
    assert {"cn001", "gpu-a02", "cn021", "rack2-n3", "login", "cn040", "viz2"} <= set(platform.hosts)
    assert not {"cn019", "old1"} & set(platform.hosts)
    pairs = [("cn001", "gpu-a01"), ("cn001", "login"), ("cn032", "cn017"), ("cn040", "cn032"), ("viz1", "viz2")]
    assert [hops(platform, *pair) for pair in pairs] == [2, 4, 2, 2, 2]
    with pytest.raises(InputError, match="no switch joins 'cn001' and 'viz1'"):
        platform.route("cn001", "viz1")
    assert all(word in caplog.text for word in ("LinkSpeed", "viz1, viz2", "`uplinks` or `taper`"))


@pytest.mark.parametrize(("file", "hosts"), [("topology-block.conf", 16), ("topology.yaml", 8)])
def test_two_leaves(file, hosts):
    platform = load(file)
    assert [hops(platform, platform.hosts[0], host) for host in platform.hosts[1:]] == [2] * (hosts // 2 - 1) + [4] * (
        hosts // 2
    )


def test_infiniband():
    platform = load("ibnetdiscover.txt", bandwidth=None)
    assert platform.hosts == ["cn01", "cn02", "storage1", "H-0002c90300aa0b40"]
    assert [hops(platform, "cn01", host) for host in platform.hosts[1:]] == [2, 2, 2]
    rates = [[8e-9 * link.bandwidth for link in platform.route("cn02", host).links] for host in platform.hosts[2:]]
    assert [(route[0], route[1], route[3]) for route in rates] == [(100, 200, 100), (100, 200, 200)]
    assert sorted(route[2] for route in rates) == [2, 200]
    halved = load("ibnetdiscover.txt").route("cn01", "cn02")
    assert [8e-9 * link.bandwidth for link in halved.links] == [100, 50]


def test_cards_that_share_a_description_are_not_one_host():
    text = Path("ibnetdiscover.txt").read_text().replace("storage1 HCA-1", "cn02 HCA-1")
    assert read_topology(text.encode(), "ib").hosts == ("cn01", *(f"H-0002c90300aa0b{n}0" for n in (3, 4, 5)))


def test_what_a_file_does_not_say_is_asked_for_by_name():
    with pytest.raises(InputError, match="bandwidth and latency"):
        sweeper.resolve_platform({"defaults": ["fat-tree", "./topology.conf"]})
    with pytest.raises(InputError, match="cables' latency;"):
        sweeper.resolve_platform("ibnetdiscover.txt")
    Path("old.txt").write_text(Path("ibnetdiscover.txt").read_text().replace("1xSDR", "4x???"))
    with pytest.raises(InputError, match="cables' bandwidth;"):
        load("old.txt", bandwidth=None)


def test_a_preset_gives_the_nodes_and_the_file_the_network():
    platform = load("topology.yaml", defaults=["torus", "topology.yaml"])
    assert (platform.cores[0], platform.protocol, hops(platform, "cn01", "cn08")) == (
        64,
        sweeper.resolve_platform("torus").protocol,
        4,
    )


@pytest.mark.parametrize("file", sorted(path.name for path in FILES.iterdir()))
@pytest.mark.parametrize(
    "saved", [lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: f"# ours\n\n{text}\n\n"]
)
def test_a_file_as_an_editor_saves_it(file, saved):
    text = Path(file).read_text()
    assert read_topology(saved(text).encode(), "saved").digest == read_topology(text.encode(), file).digest


@pytest.mark.parametrize(
    "text",
    [
        'SWITCHNAME = a  NODES = "n[1-2]"\nSwitchName=b Nodes=n3, \\\n  n4\nSwitchName=top Switches=a, b',
        "SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2] Switches=(null)\nSwitchName=b Level=0 LinkSpeed=1 Nodes=n[3-4]\n"
        "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=a,b",
        "- {topology: x, flat: true, cluster_default: true}\n- topology: y\n  tree:\n    switches:\n"
        "    - {switch: a, nodes: [n1, n2]}\n    - {switch: b, nodes: 'n[3-4]'}\n    - {switch: top, children: 'a,b'}",
    ],
)
def test_other_spellings(text):
    clean = b"SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\nSwitchName=top Switches=a,b"
    assert read_topology(text.encode(), "typed").digest == read_topology(clean, "clean").digest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SwitchName=a Nodes=n[1-4", "line 1: 'n\\[1-4' is no node list"),
        ("SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2", "line 2: 'a' is taken"),
        ("SwitchName=a Nodes=n1\n\nSwitchName=b Switches=c", "line 3: no switch is called 'c'"),
        ("SwitchName=a Nodes=n1 Switches=b\nSwitchName=b Switches=a", "lie below each other"),
        ('SwitchName="a Nodes=n1"', "not one word"),
        ("SwitchName=a Node=n1", "did you mean 'Nodes'"),
        ("SwitchName=a\nNodes=n1", "line 2: it lacks SwitchName"),
        ("SwitchName=a Nodes=n1\nInclude more.conf", "paste that file here"),
        ("SwitchName=a Nodes=n[1-99999999999]", "too large"),
        ("SwitchName=a Nodes=n[" + "1-90000," * 5000 + "1]", "too large"),
        ("SwitchName=a Nodes=" + ",".join(f"r{rack}n[1-90000]" for rack in range(5000)), "over 100,000 names"),
        ("- topology: none\n  flat: true", "no network"),
        ("# nothing", "lists no switch"),
        ((FILES / "ibnetdiscover.txt").read_text()[:800], "cut short"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=f"^topology.conf: .*{message}"):
        read_topology(text.encode(), "topology.conf")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from(sorted(FILES.iterdir())),
    st.integers(0, 3000),
    st.integers(0, 40),
    st.text('[]-,=#"\n:S9 ', max_size=3),
)
def test_a_damaged_file_loads_or_is_refused(file, at, length, inserted):
    text = file.read_text()
    at %= len(text)
    with suppress(InputError):
        cabling = read_topology((text[:at] + inserted + text[at + length :]).encode(), file.name)
        assert cabling is None or len(set(cabling.hosts)) == len(cabling.hosts) > 0


def test_a_node_list_keeps_its_order_and_its_padding():
    assert expand("n[08-10,1] b,a[1-2]x[5]") == ["n08", "n09", "n10", "n1", "b", "a1x5", "a2x5"]
    assert expand("n[01-100]")[-2:] == ["n99", "n100"]


def ring(hosts, **keys):
    return simcore.simulate(load("topology.conf", **keys), "allreduce", "simgrid.lr", hosts, [65536]).item()


OURS = {
    "platforms": [{"defaults": ["./topology.conf"]} | CABLES],
    "algorithms": "simgrid.lr",
    "sizes": "64KiB",
    "accuracy": "exact",
}


@pytest.mark.parametrize(
    ("typed", "hosts"),
    [
        ("cn[015,016-017],login", ["cn015", "cn015", "cn016", "cn016", "cn017", "cn017", "login", "login"]),
        ("cyclic:login,cn001", ["login", "cn001"] * 2),
        ("viz[1-2]", ["viz1", "viz1", "viz2", "viz2"]),
    ],
)
def test_an_allocation_is_swept_exported_and_reproduced(typed, hosts):
    keys = OURS | {"name": "job", "collectives": "allreduce", "ranks_per_node": 2, "cluster": "serial"}
    tree = sweeper.run(keys, [f"placement={typed}"])
    assert tree["allreduce"]["time"].item() == pytest.approx(ring(hosts))
    assert sweeper.run(keys | {"placement": typed}).attrs["cells_simulated"] == 0
    sweeper.run(keys | {"algorithms": "openmpi.*"}, [f"placement={typed}"], force=True)
    Path("topology.conf").unlink()
    assert sweeper.reproduce("outputs/job", ["cluster=serial"], sample=3)
    exported = command("select outputs/job --no-audit --commutative --min-gain 0 --format openmpi --out rules.txt")
    assert f"placement {typed}" in Path("rules.txt").read_text()
    assert ("--rank-by node" in exported.out) == typed.startswith("cyclic")


def test_a_list_of_single_hosts_is_one_allocation():
    tree = sweep("placement=[cn016,login,cn033]", **OURS | {"nodes": 3})
    assert tree["allreduce"]["time"].item() == pytest.approx(ring(["cn016", "login", "cn033"]))


def test_several_allocations_and_the_rates_are_axes():
    overrides = "placement=[block,cn[016-018],random:1]", "settings.latency=1us,2us"
    times = sweep(*overrides, **OURS | {"nodes": 3})["allreduce"]["time"].squeeze()
    assert times.sel(placement="cn[016-018]", latency=2e-6) == pytest.approx(
        ring(["cn016", "cn017", "cn018"], latency="2us")
    )
    assert np.isfinite(
        sweep("settings.latency=1us", "placement=random:3", platforms="ibnetdiscover.txt", nodes=4)["allreduce"]["time"]
    ).all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["placement=cn[018-019]", "nodes=2"], "placement: custom has no host 'cn019'"),
        (["placement=cn001,viz1", "nodes=2"], "no switch joins"),
        (["placement=cn[001-003]"], "4 is more than the 3 hosts of the placement"),
        (["nodes=50"], "49 hosts of custom that are joined"),
        (["placement=blok"], "did you mean 'block'"),
    ],
)
def test_an_allocation_that_cannot_be_is_refused_before_any_work(overrides, message):
    with pytest.raises(InputError, match=message):
        sweep(*overrides, **OURS)


def test_a_placement_moves_a_traces_ranks():
    Path("app.txt").write_text("".join(f"{rank} allreduce 8192 0 0\n" for rank in range(4)))
    keys = OURS | {"collectives": [], "workloads": [{"trace": "app.txt", "selectors": "simgrid.lr"}]}
    times = sweep(**keys, placement=["block", "cn016,login"])["workloads"]["time"].squeeze()
    assert times.values == pytest.approx([ring(expand("cn[001-004]")), ring(["cn016", "cn016", "login", "login"])])
    replayed = sweeper.replay("app.txt", platform=OURS["platforms"][0], placement="cyclic:cn016,login")
    assert [rank["host"] for rank in replayed.record["ranks"]] == ["cn016", "login"] * 2


@pytest.mark.parametrize("file", ["topology.yaml", "ibnetdiscover.txt"])
def test_a_fit_keeps_the_files_network(file):
    Path("ours.yaml").write_text(
        f"defaults: [fat-tree, ./{file}]\nlatency: 300ns\n" + "bandwidth: 200Gbps" * ("yaml" in file)
    )
    rows = [
        f"bcast,openmpi.basic_linear,2,{each},{4**power},{each * (2e-6 + 4**power / 1e10)}"
        for power in (2, 6, 10)
        for each in (1, 2)
    ]
    Path("times.csv").write_text("\n".join(["collective,algorithm,nodes,ranks_per_node,size,seconds", *rows]))
    fitted = sweeper.calibrate("times.csv", platform="ours.yaml", out="new/fitted.yaml", force=True)
    for platform in (fitted.platform, sweeper.resolve_platform("new/fitted.yaml")):
        assert platform.hosts == sweeper.resolve_platform("ours.yaml").hosts
        seconds = simcore.simulate(platform, "bcast", "openmpi.basic_linear", platform.hosts[:2], [4**10])
        assert seconds == pytest.approx(1.07e-4, rel=0.2)
