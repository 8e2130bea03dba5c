"""Defaults lists, config groups and Hydra's options."""

import json
import shutil
from pathlib import Path

import h5py
import hydra
import numpy as np
import pytest
import yaml
from omegaconf import OmegaConf

import sweeper
from simcore.errors import InputError
from sweeper.api.run import plan_sweeps
from sweeper.cli import main
from sweeper.experiment.compose import compose_config
from sweeper.results.reader import read_result
from tests.needs import DATA
from tests.sweeper.experiment.files import write_files
from tests.sweeper.helpers import SMALL, assert_same_cells, experiment, sweep, write_experiment

pytestmark = pytest.mark.usefixtures("workdir")

GLOBAL = "# @package _global_\n"
GROUPS = {
    "conf/common.yaml": "nodes: [2]\nroot: 1\nsettings: {taper: [1]}",
    "conf/wide.yaml": "defaults: [common, _self_]\nnodes: [64]",
    "conf/sizes/small.yaml": "[8, 64]",
    "conf/sizes/large.yaml": "[1MiB]",
    "conf/scale/one.yaml": GLOBAL + "nodes: [1]\nroot: 0",
    "conf/scale/two.yaml": GLOBAL + "defaults: [one]\nnodes: [2, 4]",
    "conf/settings/slow.yaml": "latency: [5us]",
    "conf/settings/thin.yaml": "bandwidth: [1Gbps]",
    "conf/site/a.yaml": "defaults: [cpu: big]\nhosts: 12",
    "conf/site/cpu/big.yaml": "cores: 64",
    "conf/site/cpu/little.yaml": "cores: 4",
    "conf/experiment/huge.yaml": GLOBAL + "defaults: [override /sizes: large]\nnodes: [512]",
}


@pytest.mark.filterwarnings("ignore:.*missing `_self_`")
@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        ("defaults: [common]\nnodes: [3]", []),
        ("defaults: [_self_, common]\nnodes: [3]", []),
        ("defaults: [common, _self_, scale: one]\nnodes: [3]\nroot: 2", []),
        ("defaults: [wide, scale/one]", []),
        ("defaults: [sizes: small]", []),
        ("defaults: [sizes: small]", ["sizes=large"]),
        ("defaults: [sizes: small, common]", ["~sizes"]),
        ("defaults: [scale: one]", ["scale=two", "root=3"]),
        ("nodes: [3]", ["+scale=two"]),
        ("defaults: [optional scale: none, optional nothing: none, common]", []),
        ("defaults: [scale: null]", ["scale=one"]),
        ("defaults: [common, settings: [slow, thin]]", []),
        ("defaults: [sizes@nodes: small]", ["sizes@nodes=large"]),
        ("defaults: [sizes: small, _self_]\nnodes: [3]", ["+experiment=huge"]),
        ("defaults: [sizes: small, _self_, experiment: null]\nnodes: [3]", ["experiment=huge"]),
        ("defaults: [site: a]\nnodes: ${site.hosts}\nranks_per_node: ${site.cpu.cores}", ["site/cpu=little"]),
        ("defaults: [common]", ["~root"]),
        ("nodes: ???", ["nodes=3"]),
        ("defaults: [common]\nnodes: ???", []),
        ("defaults: [common]", ["~settings.taper", "+settings.cores=2"]),
    ],
)
def test_a_config_is_composed_as_a_hydra_application_composes_it(workdir, text, overrides, recwarn):
    write_files(GROUPS | {"conf/study.yaml": text})
    ours = compose_config("conf/study.yaml", overrides).values
    assert not recwarn
    with hydra.initialize_config_dir(str(workdir / "conf"), version_base="1.3"):
        theirs = OmegaConf.to_container(hydra.compose("study", overrides), resolve=True)
    theirs.pop("site", None)
    assert ours == compose_config().values | {"name": "study"} | theirs


@pytest.mark.parametrize(
    ("text", "overrides", "expected"),
    [
        ("defaults: [cluster: slurm]\ncluster: {jobs: 9}", [], ("slurm", 9)),
        ("defaults: [_self_, cluster: slurm]\ncluster: {jobs: 9}", [], ("slurm", 4)),
        ("defaults: [override cluster: pbs, base]", [], ("pbs", 4)),
        ("defaults: [base, cluster: pbs]", [], ("pbs", 4)),
        ("defaults: [base, other]", [], ("slurm", 4)),
        ("defaults: [base]\ncluster: serial", [], ("serial", 1)),
        ("defaults: [cluster: pbs]\ncluster: serial", [], ("serial", 1)),
        ("defaults: [base]", ["+cluster=pbs"], ("pbs", 4)),
        ("defaults: [cluster: local]", ["+experiment=big"], ("pbs", 7)),
        ("nodes: 4", ["experiment=big"], ("pbs", 7)),
    ],
)
def test_any_file_can_choose_the_cluster(text, overrides, expected):
    big = "defaults: [override /cluster: pbs]\ncluster: {jobs: 7}"
    write_files({"base.yaml": "defaults: [cluster: slurm]", "other.yaml": "defaults: [base]"})
    write_files({"e.yaml": text, "experiment/big.yaml": big})
    cluster = experiment("e.yaml", *overrides).cluster
    assert (cluster.kind, cluster.jobs) == expected


@pytest.mark.parametrize(("override", "nodes"), [("experiment=wide", 3), ("+experiment=wide", 9)])
def test_an_experiment_beside_a_file_comes_last_only_if_it_is_added(override, nodes):
    write_files({"e.yaml": "nodes: 3", "experiment/wide.yaml": "nodes: 9"})
    assert compose_config("e.yaml", [override]).values["nodes"] == nodes


def test_a_file_that_two_others_extend_counts_once():
    write_files(GROUPS | {"conf/a.yaml": "defaults: [common]\nroot: 3", "conf/e.yaml": "defaults: [a, wide]"})
    axes = experiment("conf/e.yaml").grids[0].axes
    assert (axes["root"], axes["nodes"]) == ((3,), (64,))


def test_an_option_is_read_as_any_other_file():
    write_files({"e.yaml": "defaults: [scale: 2]", "scale/3.yaml": GLOBAL + "nodes: 3"})
    Path("scale/2.yml").write_bytes(f"{GLOBAL}nodes: 010".encode("utf-8-sig"))
    assert [experiment("e.yaml", *words).grids[0].axes["nodes"] for words in ([], ["scale=3"])] == [(10,), (3,)]


def test_a_folder_with_the_name_of_a_key_is_no_group():
    write_files({"platforms/p.yaml": "defaults: [crossbar]", "nodes/notes.txt": ""})
    axes = experiment(SMALL, "platforms=platforms/p.yaml,torus", "nodes=4").grids[0].axes
    assert (axes["platform"], axes["nodes"]) == (("p", "torus"), (4,))


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        ("defaults: [scale: on3]", "root=0", r"unknown scale 'on3'; did you mean 'one'"),
        ("nodes: 4", "scale=one", r"Could not override 'scale'.* \+scale=one"),
        ("defaults: [scale: '???']", "root=0", r"You must specify 'scale'"),
        ("defaults: [site: a]", "root=0", r"a.yaml: unknown key 'site'; .* # @package _global_"),
        ("defaults: [sizes: bare]", "root=0", r"bare.yaml: its keys go under `sizes`; .* # @package _global_"),
        ("defaults: [scale: loop]", "root=0", r"extends itself"),
        ("defaults: [_self_, _self_]", "root=0", r"Duplicate _self_ defined in conf/e.yaml"),
        ("defaults: [{scale: one, sizes: small}]", "root=0", r"is not one choice"),
        ("defaults: [override hydra/launcher: joblib]", "root=0", r"e.yaml: .*cluster=slurm"),
        ("nodes: 4", "hydra/launcher=submitit_slurm", r"command line: .*cluster=slurm"),
        ("defaults: ['': a]", "root=0", r"is not one choice"),
        ("defaults: ['${']", "root=0", r"e.yaml: .*\$\{"),
        ("nodes: ???", "root=0", r"e.yaml: Missing mandatory value: nodes"),
        ("nodes: 4", "cluster=null", r"must be a string"),
        ("nodes: 4", "accuracy=fast,exact", r"add `multirun=True`"),
        ("nodes: 4", "cluster=local,serial", r"add `multirun=True`"),
    ],
)
def test_mistakes_with_groups(text, override, message):
    more = {"conf/sizes/bare.yaml": "sizes: [8]", "conf/scale/loop.yaml": "defaults: [/scale: loop]"}
    write_files(GROUPS | more | {"conf/e.yaml": text})
    with pytest.raises(InputError, match=message):
        experiment("conf/e.yaml", override)


def test_files_that_each_name_the_next_many_times_are_refused():
    write_files({f"f{n}.yaml": f"defaults: {[f'f{n + 1}'] * 9}" for n in range(12)} | {"f12.yaml": "nodes: 4"})
    with pytest.raises(InputError, match="over 1,000 files"):
        experiment("f0.yaml")


def test_a_path_starts_from_the_file_whose_value_counts():
    files = {
        "study/e.yaml": "defaults: [../lib/common]\nname: p.yaml\nexclude: [{platform: bigp.yaml}]",
        "study/both.yaml": "defaults: [../lib/common]\ngrids: [{platforms: p.yaml}]",
        "lib/common.yaml": "platforms: p.yaml",
        "lib/p.yaml": "defaults: [crossbar]\nnodes: 64",
        "study/p.yaml": "defaults: [crossbar]\nnodes: 32",
    }
    write_files(files)
    assert len(experiment("study/e.yaml").platforms["p"].load().hosts) == 64
    with pytest.raises(InputError, match=r"p\.yaml stands for both"):
        experiment("study/both.yaml")


def test_self_in_a_platform_and_in_a_result_of_the_first_release():
    Path("p.yaml").write_text("defaults: [_self_, crossbar]\nnodes: 8")
    sweep(platforms="p.yaml")
    assert len(read_result("outputs/small").experiment.platforms["p"].load().hosts) == 1024
    with h5py.File("outputs/small/timings.nc", "r+") as file:
        del file.attrs["defaults_order"]
    assert len(read_result("outputs/small").experiment.platforms["p"].load().hosts) == 8


def shown(capsys, *words):
    assert main(["run", *words]) == 0
    return capsys.readouterr().out


def test_cfg_shows_the_config_and_runs_nothing(capsys):
    write_files({"e.yaml": "nodes: 4\nname: n${nodes}"})
    assert yaml.safe_load(shown(capsys, "e.yaml", "--cfg", "job"))["name"] == "n${nodes}"
    assert shown(capsys, "e.yaml", "-c", "job", "--resolve", "nodes=8", "-p", "name") == "n8\n"
    assert shown(capsys, "--cfg=job", "--package", "cluster").startswith("# @package cluster\nkind: local\n")
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("words", "nodes"),
    [
        (["--config-name", "wide", "--config-dir", "conf"], [64]),
        (["-cn=wide.yaml", "-cp", "conf"], [64]),
        (["-cn", "conf/wide"], [64]),
        (["--config-path", "conf"], [5]),
        (["-cd", "conf", "+scale=two"], [2, 4]),
        (["-cn", "experiment/taper"], [64]),
        (["-cp", "conf", "-cn", "more"], [5]),
    ],
)
def test_options_that_name_the_config(words, nodes, capsys):
    write_files(GROUPS | {"conf/config.yaml": "nodes: [5]", "conf/more.yaml": "defaults: [config]"})
    assert yaml.safe_load(shown(capsys, *words, "--cfg", "job"))["nodes"] == nodes


@pytest.mark.parametrize(
    ("overrides", "folders"),
    [
        (["nodes=4,8", "settings.taper=range(1,3)"], ["e"]),
        (["nodes=4,8", "sizes=small,large"], ["e/sizes=small", "e/sizes=large"]),
        (["+scale=glob(*)"], ["e/scale=one", "e/scale=two"]),
        (["nodes=[2,4],[8]"], ["e/nodes=[2,4]", "e/nodes=[8]"]),
        (["name=a,b"], ["a", "b"]),
        (["prune=true,false", "name=a,b"], [f"{n}/prune={p},name={n}" for p in (True, False) for n in "ab"]),
    ],
)
def test_the_jobs_of_a_multirun(overrides, folders):
    write_files(GROUPS | {"conf/e.yaml": "defaults: [sizes: small]\nplatforms: fat-tree\ncollectives: bcast"})
    sweeps = plan_sweeps("conf/e.yaml", overrides, multirun=True)
    assert [sweep.folder for sweep in sweeps] == [Path("outputs", folder) for folder in folders]


def test_a_multirun_gives_each_job_the_result_of_its_own_run(capsys):
    for name, nodes in (("a", 4), ("b", 6)):
        write_experiment(f"experiment/{name}.yaml", name=name, nodes=nodes)
    assert main(["run", "-m", "experiment=a,c"]) == 2
    assert not Path("outputs").exists()
    assert "Job 2 of 2" in shown(capsys, "-m", "experiment=a,b")
    assert [read_result(f"outputs/{name}").tree["allreduce"]["nodes"].item() for name in "ab"] == [4, 6]
    jobs = sweeper.run(SMALL, ["accuracy=fast,exact"], "both", multirun=True)
    assert jobs["accuracy=exact"].attrs["accuracy"] == read_result("both/accuracy=exact").experiment.accuracy == "exact"
    assert_same_cells(jobs["accuracy=exact"], sweep(accuracy="exact"))


@pytest.mark.parametrize(
    ("key", "typed", "listed"),
    [
        ("bandwidth", "100Gbps..400Gbps", ["100Gbps", "200Gbps", "400Gbps"]),
        ("latency", "300ns..1.5us", ["300ns", "600ns", "1.2us", "1.5us"]),
        ("latency", "0.1us..400ns", ["100ns", "200ns", "400ns"]),
        ("eager_threshold", "512..2KiB", [512, 1024, 2048]),
        ("eager_threshold", "0..4", [0, 1, 2, 4]),
        ("taper", "[1..4,6]", [1, 2, 4, 6]),
        ("send_overhead", "100ns..400ns", ["100ns", "200ns", "400ns"]),
        ("latency_factor", "0.5..2", [0.5, 1, 2]),
        ("cores", "range(2,8,2)", [2, 4, 6]),
        ("bandwidth", "range(100Gbps,400Gbps,100Gbps)", ["100Gbps", "200Gbps", "300Gbps"]),
    ],
)
def test_a_range_of_settings_is_its_list(key, typed, listed):
    expected = experiment(SMALL | {"settings": {key: listed}}).grids[0].axes[key]
    assert experiment(SMALL, f"settings.{key}={typed}").grids[0].axes[key] == expected
    assert experiment(SMALL | {"settings": {key: yaml.safe_load(typed)}}).grids[0].axes[key] == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"latency": "0..1us"}, "cannot double from 0"),
        ({"latency": "2us..1us"}, "runs backwards"),
        ({"topology": "torus..crossbar"}, "cannot be the end of a range"),
        ({"latency": "range(1ns,1us,5ns)"}, "in one unit"),
        ({"cores": "range(1,1e9)"}, "1 to 100,000 values"),
    ],
)
def test_bad_ranges(settings, message):
    with pytest.raises(InputError, match=message):
        experiment(SMALL | {"settings": settings})


def test_steps_of_a_parameter():
    assert experiment(SMALL, "parameters.segment=range(1KiB,3KiB)").grids[0].parameters == {"segment": (1024, 2048)}


def test_a_range_in_an_exclusion_is_every_setting_between():
    tree = sweep(settings={"latency": ["1us", "1.5us", "3us"]}, exclude=[{"latency": "1us..2us"}])
    assert tree["allreduce"]["time"].count(["platform", "algorithm", "nodes", "size"]).values.tolist() == [[0, 0, 8]]


def test_a_platform_by_its_keys_is_the_same_as_its_file(workdir, monkeypatch):
    Path("study").mkdir()
    shutil.copy(DATA / "platforms/torus.xml", "study/base.xml")
    platforms = {
        "slow": {"defaults": ["fat-tree"], "protocol": {"latency_factor": {1024: 2}}},
        "v1.5": {"defaults": ["./base.xml"], "latency": "2us"},
    }
    write_files({f"study/{name}.yaml": yaml.safe_dump(keys) for name, keys in platforms.items()})
    from_files = sweep(platforms=[f"study/{name}.yaml" for name in platforms])
    inline = write_experiment("study/e.yaml", platforms=[keys | {"name": name} for name, keys in platforms.items()])
    tree = sweeper.run(inline, out="inline", cache=None)
    assert_same_cells(tree, from_files)
    assert set(json.loads(tree.attrs["files"])) == {"fat-tree", "./base.xml"}
    monkeypatch.chdir("study")
    assert_same_cells(sweeper.run(workdir / "inline/config.yaml", cache=None), from_files)
    Path("base.xml").unlink()
    assert main(["reproduce", str(workdir / "inline"), "cluster=serial"]) == 0


def test_one_platform_by_its_keys():
    keys = {"topology": "crossbar", "nodes": 8, "bandwidth": "1Gbps", "latency": "1us"}
    assert len(sweeper.resolve_platform(keys).hosts) == 8
    assert sweep(platforms=keys)["allreduce"]["platform"].item() == "custom"


@pytest.mark.parametrize("kind", [lambda keys: keys | {"dimensions": np.array([2, 3])}, OmegaConf.create])
def test_a_platform_may_hold_arrays_and_hydras_nodes(kind):
    assert len(sweeper.resolve_platform(kind({"defaults": ["torus"], "dimensions": [2, 3]})).hosts) == 6
