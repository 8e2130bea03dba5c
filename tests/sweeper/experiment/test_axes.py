from pathlib import Path

import numpy as np
import pytest

import simcore
from simcore.network import with_settings
from simcore.status import Status
from sweeper.experiment.platforms import resolve_platform
from sweeper.results.reader import read_result
from tests.needs import DATA
from tests.sweeper.helpers import counts, reasons, sweep

pytestmark = pytest.mark.usefixtures("workdir")

SIZES = [8, 65536]


def simulate(collective, algorithm, nodes, platform="fat-tree", settings=None, **arguments):
    platform = with_settings(resolve_platform(platform), settings or {})
    hosts = [platform.hosts[node] for node in nodes]
    return list(simcore.simulate(platform, collective, algorithm, hosts, SIZES, accuracy="fast", **arguments))


def times(group, **at):
    return group["time"].sel(at).values.ravel().tolist()


def swept(group, *dims):
    """The points of these dimensions that have a cell that is not excluded."""
    frame = (group["status"] != Status.EXCLUDED).to_series().groupby(list(dims)).any()
    return set(frame[frame].index)


def test_parameters_multiply_only_the_algorithms_that_take_them():
    algorithms = ["openmpi.chain", "simgrid.NTSL", "openmpi.pipeline(segment=1KiB)"]
    parameters = {"segment": [0, "8KiB"], "fanout": [2, 4]}
    group = sweep(collectives="bcast", algorithms=algorithms, parameters=parameters, nodes=6)["bcast"]
    assert set(group["algorithm"].values) == {
        "openmpi.chain",
        "openmpi.chain(fanout=2)",
        "openmpi.chain(segment=8192)",
        "openmpi.chain(segment=8192,fanout=2)",
        "simgrid.NTSL",
        "openmpi.pipeline(segment=1024)",
    }
    expected = simulate("bcast", "openmpi.chain", range(6), segment=8192, fanout=2)
    assert times(group, algorithm="openmpi.chain(segment=8192,fanout=2)") == expected
    labelled = sweep("algorithms=[openmpi.chain(fanout=2,segment=8k)]", collectives="bcast", nodes=6)
    assert counts(labelled) == (0, 2)


def test_root_is_a_dimension_of_rooted_collectives_only():
    tree = sweep(collectives=["bcast", "allreduce"], algorithms=["simgrid.NTSL", "simgrid.lr"], root=[0, 5])
    assert "root" not in tree["allreduce"].coords
    assert times(tree["bcast"], nodes=6, root=5) == simulate("bcast", "simgrid.NTSL", range(6), root=5)
    assert (tree["bcast"]["status"].sel(nodes=4, root=5) == Status.NOT_APPLICABLE).all()
    assert reasons(tree["bcast"]) == {"there is no rank 5 to be root"}


def test_element_size():
    group = sweep(element_bytes=[1, "1KiB"], nodes=4, algorithms="simgrid.lr")["allreduce"]
    for nbytes in (1, 1024):
        assert times(group, element_bytes=nbytes) == simulate("allreduce", "simgrid.lr", range(4), element_bytes=nbytes)


def test_placements():
    placements = ["block", "cyclic", "random", "random:7"]
    group = sweep(placement=placements, nodes=3, ranks_per_node=2, algorithms="simgrid.lr")["allreduce"]
    assert times(group, placement="block") == simulate("allreduce", "simgrid.lr", [0, 0, 1, 1, 2, 2])
    assert times(group, placement="cyclic") == simulate("allreduce", "simgrid.lr", [0, 1, 2, 0, 1, 2])
    result = read_result("outputs/small")
    assert result.tree.attrs["seeds"] == "[0, 7]"
    first, second = (
        result.series("allreduce", algorithm="simgrid.lr", placement=name).hosts() for name in ("random:0", "random:7")
    )
    assert len(set(first)) == len(set(second)) == 3
    assert set(first) != set(second)
    assert times(group, placement="random:7") == simulate("allreduce", "simgrid.lr", second)


def test_imbalance_weighs_the_v_collectives_only():
    collectives = ["allgatherv", "alltoallv", "allreduce"]
    tree = sweep(collectives=collectives, algorithms="simgrid.default", imbalance=[1, 3], nodes=4)
    assert "imbalance" not in tree["allreduce"].coords
    pairs = [[1, 2, 3, 1], [2, 3, 1, 2], [3, 1, 2, 3], [1, 2, 3, 1]]
    for collective, weights in (("allgatherv", pairs[0]), ("alltoallv", pairs)):
        for imbalance, blocks in ((1, np.ones_like(weights)), (3, np.array(weights))):
            expected = simulate(collective, "simgrid.default", range(4), weights=blocks)
            assert times(tree[collective], imbalance=imbalance) == expected


@pytest.mark.parametrize("platform", ["fat-tree", str(DATA / "platforms/crossbar.xml")])
def test_platform_and_protocol_settings_are_labelled_dimensions(platform):
    settings = {"bandwidth": ["8Gbps", "2GB/s", "1GB/s"], "eager_threshold": [0, "1MiB"], "latency": "2us"}
    group = sweep(platforms=[platform], settings=settings, nodes=4, algorithms="simgrid.rdb")["allreduce"]
    assert group["time"].dims[5:] == ("bandwidth", "eager_threshold")
    assert group["bandwidth"].values.tolist() == [1e9, 2e9]
    assert group["latency"].item() == 2e-6
    changes = {"bandwidth": "2GB/s", "protocol.eager_threshold": "1MiB", "latency": "2us"}
    expected = simulate("allreduce", "simgrid.rdb", range(4), platform, changes)
    assert times(group, bandwidth=2e9, eager_threshold=1 << 20) == expected


def test_settings_that_move_together_share_a_dimension():
    settings = {"bandwidth": ["100Gbps", "100Gbps", "400Gbps"], "latency": ["1us", "500ns", "500ns"]}
    tree = sweep(settings=settings, together=[["bandwidth", "latency"]], nodes=4, algorithms="simgrid.rdb")
    group = tree["allreduce"]
    assert counts(tree) == (6, 0)
    assert group["time"].dims[5:] == ("bandwidth_and_latency",)
    assert group["latency"].values.tolist() == [1e-6, 5e-7, 5e-7]
    expected = simulate("allreduce", "simgrid.rdb", range(4), settings={"bandwidth": "400Gbps", "latency": "500ns"})
    assert times(group, bandwidth_and_latency="400Gbps, 500ns") == expected


def test_fixed_dimensions_that_move_together_exclude_the_other_pairs():
    tree = sweep(nodes=[8, 4, 2], ranks_per_node="1..4", together=["nodes", "ranks_per_node"])
    assert swept(tree["allreduce"], "nodes", "ranks_per_node") == {(8, 1), (4, 2), (2, 4)}
    assert counts(tree) == (12, 0)


def test_exclusions():
    exclude = [{"algorithm": "*.lr", "sizes": "1KiB..1MiB"}, {"nodes": [6], "collective": "bcast"}, {"root": 3}]
    tree = sweep(collectives=["allreduce", "bcast"], algorithms=["simgrid.lr", "simgrid.default"], exclude=exclude)
    assert swept(tree["allreduce"], "algorithm", "size") == {
        ("simgrid.lr", 8),
        ("simgrid.default", 8),
        ("simgrid.default", 65536),
    }
    assert swept(tree["bcast"], "nodes") == {4}
    assert counts(tree) == (8, 0)


def test_excluding_a_platform_from_large_jobs_lifts_its_limit():
    Path("tiny.yaml").write_text("defaults: crossbar\nnodes: 4\n")
    tree = sweep(platforms=["fat-tree", "./tiny.yaml"], exclude=[{"platform": "./tiny.yaml", "nodes": "5..1024"}])
    assert swept(tree["allreduce"], "platform", "nodes") == {("fat-tree", 4), ("fat-tree", 6), ("tiny", 4)}


def test_grids_share_the_union_of_their_coordinates():
    grids = [{"nodes": 4, "settings": {"taper": [1, 4]}}, {"platforms": "torus", "nodes": [4, 8]}, {"nodes": 4}]
    tree = sweep(grids=grids, algorithms="simgrid.rdb")
    assert swept(tree["allreduce"], "platform", "nodes", "taper") == {
        ("fat-tree", 4, "1"),
        ("fat-tree", 4, "4"),
        ("fat-tree", 4, "default"),
        ("torus", 4, "default"),
        ("torus", 8, "default"),
    }
    expected = simulate("allreduce", "simgrid.rdb", range(8), "torus")
    assert times(tree["allreduce"], platform="torus", nodes=8, taper="default") == expected
