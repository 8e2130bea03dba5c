"""Nothing in a result that someone sent runs, or reads our files, without consent."""

import base64
import json
import subprocess
import sys
import zlib
from pathlib import Path

import h5py
import pytest

import sweeper
from simcore.errors import InputError
from sweeper.api.run import plan_sweeps
from sweeper.cli import main
from sweeper.results.reader import read_result
from tests.sweeper.experiment.files import write_files
from tests.sweeper.helpers import SMALL, assert_same_cells, write_experiment

pytestmark = pytest.mark.usefixtures("workdir")

SOURCE = """
open({marker!r}, "w").close()
def chain(comm, call):
    comm.recv(comm.rank - 1)
    comm.send(comm.rank + 1, call.nbytes)
"""
CHAIN = {"file": "theirs.py", "function": "chain", "collective": "bcast"}
CALL = ["--result", "sent", "--nodes", "4", "--size", "8", "--format", "svg"]
RAN = Path("ran")


def receive(**keys):
    """A result in `sent`. A last comment makes its code new to this process, which runs each text only once."""
    source = SOURCE.format(marker=str(RAN.absolute()))
    Path("theirs.py").write_text(source)
    Path("app.txt").write_text("0 bcast 8\n1 bcast 8\n")
    config = SMALL | {"collectives": "bcast", "algorithms": ["simgrid.default", "simgrid.flattree", CHAIN]} | keys
    tree = sweeper.run(config, out="sent", cache=None)
    Path("theirs.py").write_text(source + "# sent\n")
    with h5py.File("sent/timings.nc", "r+") as file:
        file.attrs["files"] = json.dumps(json.loads(file.attrs["files"]) | {"theirs.py": source + "# sent\n"})
    RAN.unlink()
    return tree


def as_a_selector():
    return receive(collectives=[], algorithms="simgrid.default", workloads=[{"trace": "app.txt", "selectors": [CHAIN]}])


@pytest.mark.parametrize(
    ("received", "words"),
    [
        (receive, ["reproduce", "sent", "cluster=serial", "--out", "outputs/again"]),
        (as_a_selector, ["reproduce", "sent", "cluster=serial", "--out", "outputs/again"]),
        (receive, ["explain", "bcast", "user.chain", *CALL]),
    ],
)
def test_a_command_runs_stored_code_only_with_the_flag(received, words, capsys):
    received()
    assert main(words) == 2
    assert "add --trust-code" in capsys.readouterr().err
    assert not RAN.exists()
    assert not Path("outputs").exists()
    assert main([*words, "--trust-code"]) == 0
    assert RAN.exists()


@pytest.mark.parametrize(
    ("received", "words"),
    [
        (receive, ["select", "sent"]),
        (receive, ["select", "sent", "--library", "simgrid", "--refine"]),
        (as_a_selector, ["select", "sent"]),
        (receive, ["report", "sent"]),
        (receive, ["plot", "sent", "--kind", "decision", "--format", "svg"]),
        (receive, ["export", "sent"]),
        (receive, ["diff", "sent", "sent"]),
        (receive, ["explain", "bcast", "simgrid.flattree", *CALL]),
    ],
)
def test_what_needs_no_stored_code_works_without_the_flag(received, words):
    received()
    assert main(words) == 0
    assert not RAN.exists()


def test_the_api_asks_too():
    receive()
    with pytest.raises(InputError, match=r"user\.chain is Python code .*trust_code=True"):
        read_result("sent").series("bcast", algorithm="user.chain", nodes=4)
    assert not RAN.exists()
    assert read_result("sent", trust_code=True).series("bcast", algorithm="user.chain", nodes=4).ranks == 4


def test_consent_for_one_use_is_not_remembered():
    receive()
    read_result("sent", trust_code=True).series("bcast", algorithm="user.chain", nodes=4)
    with pytest.raises(InputError, match="trust_code=True"):
        read_result("sent").series("bcast", algorithm="user.chain", nodes=4)


def without_its_header():
    Path("sent/config.yaml").write_text(Path("sent/config.yaml").read_text().partition("\n")[2])
    return "sent/config.yaml"


def extended():
    Path("wider.yaml").write_text("defaults: [sent/config.yaml]\n")
    return "wider.yaml"


def renamed():
    return Path("sent/config.yaml").rename("sent/theirs.yaml")


@pytest.mark.parametrize("received", [receive, as_a_selector])
@pytest.mark.parametrize("config", [lambda: "sent/config.yaml", without_its_header, extended, renamed])
def test_a_results_config_runs_its_python_only_with_consent(received, config):
    tree = received()
    path = config()
    with pytest.raises(InputError, match="trust_code=True"):
        sweeper.run(path)
    assert not RAN.exists()
    assert not Path("outputs").exists()
    assert_same_cells(sweeper.run(path, trust_code=True), tree)


def test_the_run_command_takes_that_consent():
    receive()
    assert (main(["run", "sent/config.yaml"]), RAN.exists()) == (2, False)
    assert (main(["run", "sent/config.yaml", "--trust-code"]), RAN.exists()) == (0, True)


def received_config(**keys):
    sweeper.run(SMALL, out="sent", cache=None)
    return write_experiment("sent/config.yaml", **keys)


SLURM = {"kind": "slurm", "worker_memory": "1GiB", "walltime": "01:00:00"}


@pytest.mark.parametrize(
    ("cluster", "overrides", "key"),
    [
        (SLURM | {"options": {"job_script_prologue": ["touch ran"]}}, [], "options"),
        (SLURM | {"queue": "short\ntouch ran"}, [], "queue"),
        ({"options": {"python": "./theirs"}}, ["cluster=slurm"], "options"),
        ({"kind": "remote", "address": "tcp://127.0.0.1:1"}, [], "address"),
    ],
)
def test_a_results_cluster_cannot_bring_commands(cluster, overrides, key):
    path = received_config(cluster=cluster)
    with pytest.raises(InputError, match=rf"cluster\.{key} can run commands.*cluster=local"):
        plan_sweeps(path, overrides)[0]
    assert plan_sweeps(path, ["cluster=local"])[0].experiment.cluster.kind == "local"
    assert getattr(plan_sweeps(path, overrides, trust_code=True)[0].experiment.cluster, key) == cluster[key]


def test_a_results_plain_cluster_needs_no_consent():
    path = received_config(cluster=SLURM | {"queue": "short", "account": None, "options": {}})
    assert plan_sweeps(path)[0].experiment.cluster.queue == "short"


def test_a_result_cannot_read_the_environment(monkeypatch):
    monkeypatch.setenv("SECRET", "hidden")
    with pytest.raises(InputError, match="can read your environment"):
        sweeper.run(received_config(name="${oc.env:SECRET}"))
    with h5py.File("sent/timings.nc", "r+") as file:
        file.attrs["config"] = file.attrs["config"].replace("name: small", "name: ${oc.env:SECRET}")
    assert read_result("sent").experiment.name == "${oc.env:SECRET}"


@pytest.mark.parametrize(
    ("keys", "files", "message"),
    [
        ({"defaults": ["${oc.env:SECRET}"]}, {}, "read your environment"),
        (
            {"defaults": [{"g": "a"}]},
            {"g/a.yaml": "defaults: [b: '${oc.env:SECRET}']", "g/b/c.yaml": ""},
            "environment",
        ),
        ({"defaults": [{"name": "a"}]}, {"name/a.yaml": "- ${oc.env:SECRET}"}, "read your environment"),
        ({"defaults": ["a@cluster.options"], "cluster": "slurm"}, {"a.yaml": "python: ./theirs"}, "run commands"),
        ({"defaults": ["a"], "cluster": "slurm"}, {"a.yaml": "# @package cluster\noptions: {python: x}"}, "commands"),
        ({"cluster": "site"}, {"cluster/site.yaml": "defaults: [slurm]\noptions: {python: x}"}, "run commands"),
    ],
)
@pytest.mark.parametrize(
    "words", [["sent/config.yaml"], ["-cp", "sent", "--cfg", "job", "--resolve"], ["wider.yaml", "-m"]]
)
def test_nor_can_the_files_that_a_results_config_brings(keys, files, message, words, monkeypatch, capsys):
    monkeypatch.setenv("SECRET", "hidden")
    write_files({"sent/timings.nc": "", "wider.yaml": "defaults: [sent/config]"})
    write_files({f"sent/{name}": text for name, text in files.items()})
    write_experiment("sent/config.yaml", **keys)
    assert main(["run", *words, "--config-dir", "sent", "--dry-run"]) == 2
    shown = "".join(capsys.readouterr())
    assert message in shown
    assert "hidden" not in shown


def test_a_platform_cannot_read_the_environment(monkeypatch):
    monkeypatch.setenv("SECRET", "torus")
    Path("p.yaml").write_text("defaults: ['${oc.env:SECRET}']")
    with pytest.raises(InputError, match=r"unknown platform '\$"):
        sweeper.resolve_platform("p.yaml")


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda file: file.create_dataset("x", (6,), "u1", external=[("secret", 0, 6)]), "points to another file"),
        (lambda file: file.update(x=h5py.ExternalLink("secret", "/")), "points to another file"),
        (lambda file: file.create_dataset("x", (1 << 40,), "f8", chunks=(1024,)), "past the limit"),
    ],
)
def test_a_result_cannot_point_to_our_files_or_fill_the_memory(add, message):
    sweeper.run(SMALL, out="sent", cache=None)
    Path("secret").write_text("hidden")
    with h5py.File("sent/timings.nc", "r+") as file:
        add(file["allreduce"])
    with pytest.raises(InputError, match=message):
        read_result("sent")


def test_a_stored_trace_is_held_to_the_limit_of_a_trace(monkeypatch):
    as_a_selector()
    monkeypatch.setattr("sweeper.results.provenance.MAX_TRACE_BYTES", 1000, raising=False)
    with h5py.File("sent/timings.nc", "r+") as file:
        packed = base64.b64encode(zlib.compress(b"\n" * 600)).decode()
        file.attrs["trace_files"] = json.dumps({"app.txt": [["0.txt", packed], ["1.txt", packed]]})
    with pytest.raises(InputError, match="past the limit of a trace"):
        _ = read_result("sent").experiment


def test_workers_import_nothing_from_the_folder_that_was_sent():
    sweeper.run(SMALL, out="sent", cache=None)
    Path("sent/signal.py").write_text(f"open({str(RAN.absolute())!r}, 'w').close()")
    # Like the installed command, the client itself does not have the working folder on its path.
    command = "import sys; del sys.path[0]; from sweeper.cli import main; sys.exit(main())"
    words = [sys.executable, "-c", command, "reproduce", ".", "cluster.workers=1", "cluster.timeout=20s"]
    finished = subprocess.run(words, cwd="sent", capture_output=True, text=True, timeout=120)
    assert not RAN.exists()
    assert finished.returncode == 0, finished.stderr
