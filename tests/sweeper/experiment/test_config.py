from pathlib import Path

import hydra
import numpy as np
import pytest
from hydra.core.global_hydra import GlobalHydra

from simcore.errors import InputError
from sweeper.execution.plan import plan
from sweeper.experiment.files import group_options
from sweeper.experiment.platforms import resolve_platform
from tests.sweeper.experiment.files import write_files
from tests.sweeper.helpers import SMALL, experiment, write_experiment

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.mark.parametrize(
    ("override", "dimension", "expected"),
    [
        ("sizes=8..64", "size", (8, 16, 32, 64)),
        ("sizes=[0..2,3KiB..10k,1MB]", "size", (0, 1, 2, 3072, 6144, 10240, 10**6)),
        ("sizes=4k,1e3", "size", (4096, 1000)),
        ("nodes=range(2,8,2)", "nodes", (2, 4, 6)),
        ("nodes=[range(2,4),8,range(100,300,100)]", "nodes", (2, 3, 8, 100, 200)),
        ("nodes='range(2,4), 8'", "nodes", (2, 3, 8)),
        ("nodes=8,range(2,4)", "nodes", (8, 2, 3)),
        ("+nodes=16", "nodes", (16,)),
        ("platform=torus", "platform", ("torus",)),
        ("placement=[Cyclic,random]", "placement", ("cyclic", "random:0")),
    ],
)
def test_overrides_as_people_type_them(override, dimension, expected):
    assert experiment(SMALL, override).grids[0].axes[dimension] == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(encoding):
    text = "# µ\r\n\r\nnodes: 010, 20\r\ncollectives: MPI_AllReduce\r\nsizes: 1e3\r\ncluster: {walltime: 12:00:00}"
    Path("config.yml").write_bytes(text.encode(encoding))
    read = experiment("config.yml")
    [grid] = read.grids
    assert (grid.axes["nodes"], grid.axes["size"], grid.collectives) == ((10, 20), (1000,), ("allreduce",))
    assert (read.name, read.cluster.walltime) == ("config", "12:00:00")


def test_a_mapping_as_python_has_it():
    Path("p.yaml").write_text("defaults: [crossbar]")
    keys = {"platforms": Path("p.yaml"), "nodes": 2 ** np.arange(1, 3), "sizes": range(8, 25, 8), "root": np.int64(1)}
    axes = experiment(SMALL | keys).grids[0].axes
    assert [axes[name] for name in ("platform", "nodes", "size", "root")] == [("p",), (2, 4), (8, 16, 24), (1,)]
    for config, message in (
        ({"platforms": [resolve_platform("torus")]}, "a Platform cannot be stored"),
        ({"sizes": range(10**12)}, "more than 100,000 values"),
        (["e.yaml"], "is no config"),
    ):
        with pytest.raises(InputError, match=message):
            experiment(config)


def test_a_file_extends_the_packaged_groups():
    files = {
        "a=b c/cluster/ours.yaml": "defaults: [slurm]\nqueue: short\n",
        "a=b c/platform/ours.yaml": "defaults: [fat-tree]\nprotocol: {latency_factor: {1KiB: 2}}\n",
        "a=b c/common.yaml": "nodes: 12\nsizes: 64\n",
        "a=b c/e.yaml": "defaults: [common, cluster: ours]\nplatforms: ours\nsizes: 32\nname: n${nodes}\n",
    }
    write_files(files)
    read = experiment("a=b c/e.yaml")
    assert (read.name, read.grids[0].axes["size"]) == ("n12", (32,))
    assert (read.cluster.kind, read.cluster.queue) == ("slurm", "short")
    platform = read.platforms["ours"].load()
    assert platform.protocol.latency_factor.rows == ((1024, 2),)
    assert platform.hosts == resolve_platform("fat-tree").hosts


def test_extended_files_are_read_as_the_first_is():
    files = {
        "study/cluster/site.yaml": "defaults: [slurm]\nwalltime: 12:00:00\naccount: 0071\n",
        "study/experiment/base.yaml": "defaults: [taper, ../../lib/common.yml]\ncluster: site\n",
        "study/e.yaml": "defaults: [experiment: base, ../lib/common]\nname: 1.10\n",
        "study/p.yaml": "defaults: [fat-tree]\nnodes: 32\n",
        "lib/p.yaml": "defaults: [fat-tree]\nnodes: 64\n",
        "lib/common.yml": "nodes: [010, 20]\nplatforms: p.yaml\n",
    }
    write_files(files)
    for read in (experiment("study/e.yaml"), experiment("study/experiment/base.yaml", "name=1.10")):
        assert (read.name, read.settings, read.grids[0].axes["nodes"]) == ("1.10", ("taper",), (10, 20))
        assert (read.cluster.kind, read.cluster.walltime, read.cluster.account) == ("slurm", "12:00:00", "0071")
        assert len(read.platforms["p"].load().hosts) == 64
    assert experiment("study/e.yaml", "cluster=serial").cluster.walltime is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodse: 4", r"^common.yaml: unknown key 'nodse'"),
        ("nodes: many", r"^common.yaml: nodes: 'many'"),
        ("nodes: [4", r"^common.yaml, line 1: not valid YAML"),
        ("a: &a [*a]", r"^common.yaml is past the limit"),
        ("defaults: [e]", r"common.yaml extends itself"),
        ("defaults: [clustr: slurm]", r"^common.yaml: defaults: unknown group 'clustr'; did you mean 'cluster'"),
        ("hydra: {run: {dir: x}}", r"^common.yaml: .* `out=`"),
        ("topology: torus", r"^common.yaml is a platform, not an experiment"),
    ],
)
def test_a_fault_is_blamed_on_the_file_that_has_it(text, message):
    write_files({"e.yaml": "defaults: [common]", "common.yaml": text})
    with pytest.raises(InputError, match=message):
        experiment("e.yaml")


def test_a_platform_finds_what_it_extends_beside_itself():
    files = {
        "study/e.yaml": "defaults: [platform: ours]\nnodes: 4",
        "study/platform/ours.yaml": "defaults: [../base.yaml]",
        "study/base.yaml": "defaults: [crossbar]\nnodes: 8",
        "base.yaml": "defaults: [crossbar]\nnodes: 9",
        "p.yaml": "defaults: [base.yaml]",
    }
    write_files(files)
    assert len(experiment("study/e.yaml").platforms["ours"].load().hosts) == 8
    assert len(experiment("study/e.yaml", "platforms=p.yaml").platforms["p"].load().hosts) == 9


@pytest.mark.parametrize("section", ["serial", {"workers": 3, "queue": "q"}, {"kind": "remote", "address": "tcp://x"}])
def test_the_command_line_alone_moves_a_sweep_to_another_cluster(section):
    assert experiment(SMALL | {"cluster": section}, "cluster=slurm", "cluster.jobs=9").cluster.kind == "slurm"


def test_paths_are_relative_to_where_they_were_typed():
    path = write_experiment("study/e.yaml", platforms="p.yaml")
    Path("p.yaml").write_text("defaults: [crossbar]\nnodes: 8")
    Path("study/p.yaml").write_text("defaults: [../p.yaml]\nnodes: 9")
    assert len(experiment(path).platforms["p"].load().hosts) == 9
    assert len(experiment(path, "platforms=p.yaml").platforms["p"].load().hosts) == 8


def test_inside_another_hydra_application(workdir):
    with hydra.initialize_config_dir(str(workdir), version_base="1.3"):
        outer = GlobalHydra.instance().hydra
        assert experiment().name == "small"
        assert GlobalHydra.instance().hydra is outer


@pytest.mark.parametrize("name", group_options("experiment"))
def test_packaged_experiments_have_their_names_and_cells(name):
    read = experiment(None, f"experiment={name}")
    assert read.name == name
    assert plan(read)


def test_the_default_experiment_is_large_enough_to_be_worth_a_look():
    read = experiment(None)
    assert len(read.platforms) >= 2
    assert sum(group.wanted.sum() for group in plan(read)) >= 5000


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"node": 4}, r"e.yaml: unknown key 'node'; did you mean 'nodes'"),
        ({"platform": "torus"}, r"e.yaml: unknown key 'platform'; did you mean 'platforms'"),
        ({"version": 2, "novel": 1}, r"e.yaml has format version 2.*upgrade"),
        ({"collectives": "alreduce"}, r"e.yaml: collectives: unknown collective 'alreduce'; did you mean 'allreduce'"),
        ({"algorithms": "simgrid.rbd"}, r"e.yaml: algorithms: no algorithm matches 'simgrid.rbd'; did you mean"),
        ({"algorithms": "simgrid.lr(segment=8)"}, r"algorithms: .* has no parameter 'segment'"),
        ({"algorithms": ["a.b(c=1", "d=2)"]}, r"half a label"),
        ({"algorithms": "simgrid.NTSL"}, r"nothing to sweep"),
        ({"algorithms": "mine.py:ring"}, r"write \{file: mine.py"),
        ({"parameters": {"segmnt": 8}}, r"parameters: unknown parameter 'segmnt'; did you mean 'segment'"),
        ({"platforms": "fattree"}, r"e.yaml: platforms: unknown platform 'fattree'; did you mean 'fat-tree'"),
        ({"platforms": "./gone.xml"}, r"e.yaml: platforms: cannot read the file gone.xml"),
        ({"platforms": "e.yaml"}, r"e.yaml is an experiment, not a platform"),
        ({"platforms": [{"defaults": "torus"}, {"defaults": "crossbar"}]}, r"platforms: .* both called custom"),
        ({"sizes": "4Gbps"}, r"e.yaml: sizes: '4Gbps' is not a size"),
        ({"sizes": "1,024"}, r"one number or several"),
        ({"sizes": "4MiB..8"}, r"runs backwards"),
        ({"sizes": "8..9TiB"}, r"limit of 1TiB"),
        ({"sizes": []}, r"sizes: the list is empty"),
        ({"nodes": 0}, r"nodes: 0 is not a whole number of 1 or more"),
        ({"nodes": [4, 2000]}, r"e.yaml: nodes: 2,000 is more than the 1,024 hosts of fat-tree"),
        ({"nodes": 10**30}, r"more than the 1,024 hosts"),
        ({"ranks_per_node": 10**9}, r"ranks_per_node: .* 4,000,000,000 ranks, past the limit of 4,194,304"),
        ({"root": 6}, r"root: 6 is no rank"),
        ({"imbalance": 0.5}, r"imbalance: 0.5 .* 1 is even"),
        ({"placement": "cylic"}, r"did you mean 'cyclic'"),
        ({"accuracy": "high"}, r"choose from fast, exact"),
        ({"name": "../up"}, r"cannot name a folder"),
        ({"settings": {"bandwith": "1Gbps"}}, r"settings: .*'bandwith'.*did you mean 'bandwidth'"),
        ({"settings": {"latency": "3Gbps"}}, r"settings: latency: '3Gbps' is not a time"),
        ({"settings": {"taper": 2}, "platforms": "torus"}, r"settings: torus: taper belongs to"),
        ({"together": ["nodes", "sizes"], "sizes": "1..4"}, r"nodes has 2 and size has 3"),
        ({"exclude": [{"algoritm": "x"}]}, r"exclude: unknown dimension 'algoritm'"),
        ({"grids": [{}, {"nodes": "many"}]}, r"e.yaml: grids: grid 2: nodes: 'many'"),
        ({"cluster": "slrum"}, r"unknown cluster 'slrum'; did you mean 'slurm'"),
        ({"cluster": "remote"}, r"add cluster.address"),
        ({"cluster": {"walltime": 90}}, r"cluster: walltime: 90 is not hours:minutes:seconds"),
        ({"cluster": {"worker": 2}}, r"did you mean 'workers'"),
        ({"defaults": ["gone"]}, r"e.yaml: defaults: cannot find 'gone'"),
        ({"name": "${nothing}"}, r"e.yaml: .*nothing"),
        ({key: list(range(1, 200)) for key in ("nodes", "ranks_per_node", "element_bytes")}, r"past the limit of 50,"),
    ],
)
def test_bad_values(keys, message):
    with pytest.raises(InputError, match=message) as error:
        plan(experiment(write_experiment("e.yaml", **keys)))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", r"e.yaml is empty"),
        (b"- 1", r"e.yaml has no keys"),
        (b"nodes: [1\nsizes: 2", r"e.yaml, line 2: not valid YAML"),
        (b"nodes: 1\nnodes: 2", r"line 2: .*'nodes' is set twice"),
        (b"nodes:\n\t- 1", r"use spaces"),
        (b"name:\xc2\xa0x\nnodes: 4", r"no-break spaces"),
        (b"name:\nnodes: 4", r"name: the value is missing"),
        (b"sizes: [range(8,33,8), 64]", r"sizes: .* put a range in quotes"),
        (b"algorithms: [*]", r"in quotes"),
        (b"name: \xe9", r"save it as UTF-8"),
        (b"a: &a [*a]", r"past the limit"),
        (b"a: " + b"[" * 5000, r"past the limit"),
        (b"a: &0 [1]\n" + b"".join(b"k%d: &%d [*%d,*%d]\n" % (n, n + 1, n, n) for n in range(40)), r"past the limit"),
    ],
    ids=range(13),
)
def test_broken_files(content, message):
    Path("e.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        experiment("e.yaml")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("nodse=4", r"command line: unknown key 'nodse'; did you mean 'nodes'"),
        ("bandwidth=1Gbps", r"unknown key 'bandwidth'; did you mean settings.bandwidth"),
        ("eager_threshold=8k", r"did you mean settings.eager_threshold"),
        ("segment=8k", r"did you mean parameters.segment"),
        ("workers=2", r"did you mean cluster.workers"),
        ("hydra.run.dir=x", r"command line: .* `out=`"),
        ("nodes=[4", r"cannot read the override 'nodes=\[4'"),
        ("platforms.latency=1us", r"^command line: .* write platforms.0.latency"),
        ("nodes.first=1", r"^command line: nodes.first=1: "),
        ("~settings.taper", r"^command line: ~settings.taper: there is no such value"),
        ("sizes=-1", r"command line: sizes: .* negative"),
        ("nodes=range(1,1000000000)", r"more than 100,000 values"),
    ],
)
def test_bad_overrides(override, message):
    with pytest.raises(InputError, match=message):
        experiment(SMALL, override)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("torus", "nodes: 4", r"has the name of a packaged platform"),
        ("loop", "defaults: [loop]", r"extends itself"),
        ("later", "version: 2\nwarp: 9", r"later: version: format 2 is newer"),
    ],
)
def test_bad_platform_files(name, text, message):
    Path("platform").mkdir()
    Path(f"platform/{name}.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        resolve_platform(name)
