import re
import shutil
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from distributed import Client, LocalCluster, Security

import simcore
import sweeper
from sweeper.execution.clusters.start import open_workers
from sweeper.inputs.errors import SweepError
from tests.sweeper.helpers import COLLSWEEP, SMALL, assert_same_cells, counts, experiment, write_experiment
from tests.sweeper.processes import PATIENCE, assert_one_error, listening, reserved_port, wait_for

pytestmark = pytest.mark.usefixtures("workdir")


def remote(address, *overrides):
    return sweeper.run(SMALL, ["cluster=remote", f"cluster.address={address}", *overrides])


def test_two_workers_in_other_folders_give_the_values_of_a_local_run(watched, processes):
    _, address = processes.scheduler()
    workers = [processes.worker(address, name) for name in ("left", "right")]
    words = ["cluster=remote", f"cluster.address={address}"]
    client = watched.start_and_hold(*words)
    for file in ("ours.yaml", "watched.py"):
        Path(file).unlink()
    wait_for(lambda: set(watched.held()) == {worker.pid for worker in workers})
    watched.release()
    assert client.wait(PATIENCE) == 0, client.output()
    assert "Dashboard: http://127.0.0.1:" in client.output()
    watched.assert_undisturbed()

    Path("app.txt").write_text("0 compute 1e6\n0 allreduce 4096 0\n1 allreduce 4096 0\n")
    Path("rule.yaml").write_text("version: 1\ncollectives: {allreduce: [{algorithm: simgrid.lr}]}\n")
    config = SMALL | {"workloads": [{"trace": "app.txt", "selectors": ["simgrid.default", "rule.yaml"]}]}
    travelled = sweeper.run(config, words, "there")
    assert (travelled["workloads"]["time"] > 0).all()
    assert_same_cells(travelled, sweeper.run(config, out="here", cache="here.sqlite"))


def without_the_package(folder):
    (folder / "sweeper.py").write_text("raise ModuleNotFoundError(\"No module named 'sweeper'\")")
    return folder


def with_another_core(folder):
    shutil.copytree(Path(simcore.__file__).parent, folder / "simcore")
    (folder / "simcore/edited.py").touch()
    return folder


def test_no_workers_and_wrong_workers_are_named_before_any_result(processes, tmp_path_factory):
    _, address = processes.scheduler()
    with pytest.raises(SweepError, match=rf"no worker came within 0.5 s .* `dask worker {address}`"):
        remote(address, "cluster.timeout=500ms")
    processes.worker(address, "good")
    for install, cause in ((with_another_core, "has core"), (without_the_package, "cannot run collsweep")):
        name = install.__name__
        worker = processes.worker(address, name, first_on_path=install(tmp_path_factory.mktemp(name)))
        with pytest.raises(SweepError, match=rf"the worker {name} at tcp://127.0.0.1:\d+ {cause}"):
            remote(address)
        worker.terminate()
        worker.wait(PATIENCE)
    assert not Path("outputs/small").exists()
    assert counts(remote(address)) == (8, 0)


@pytest.mark.parametrize(
    ("scheme", "cause"),
    [("tcp", "within 1 s"), ("tls", "(TLS needs a certificate)"), ("http", "(unknown address scheme")],
)
def test_an_unreachable_scheduler(processes, scheme, cause):
    with reserved_port() as port:
        address = f"{scheme}://127.0.0.1:{port}"
        words = ["run", write_experiment(), "cluster=remote", f"cluster.address={address}", "cluster.timeout=1s"]
        client = processes.start(*COLLSWEEP, *words)
        assert_one_error(client, 1, f"cannot reach the scheduler at {address} {cause}")


def test_tls(processes):
    made = Security.temporary()
    for name, text in (("cert.pem", made.tls_client_cert), ("key.pem", made.tls_client_key)):
        Path(name).write_text(text)
    cert, key = Path("cert.pem").resolve(), Path("key.pem").resolve()
    flags = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
    _, address = processes.scheduler("--protocol", "tls", *flags)
    processes.worker(address, "secure", *flags)
    assert address.startswith("tls://")
    with pytest.raises(SweepError, match=r"check cluster.address and cluster.tls"):
        remote(address, "cluster.timeout=1s")
    tree = remote(address, "cluster.tls={ca_file:cert.pem,cert:cert.pem,key:key.pem}")
    assert_same_cells(tree, sweeper.run(SMALL, out="here", cache="here.sqlite"))


def test_a_callers_client_gets_the_work_and_stays_open():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **loopback) as mine, Client(mine) as client:
        tree = sweeper.run(SMALL, ["cluster=slurm"], client=client)
        assert sum(worker.state.executed_count for worker in mine.workers.values()) > 1
        assert client.submit(abs, -1).result() == 1
    assert_same_cells(tree, sweeper.run(SMALL, out="here", cache="here.sqlite"))


def test_the_local_cluster_listens_on_loopback_only_and_has_a_dashboard(caplog):
    caplog.set_level("INFO", "sweeper")
    with open_workers(experiment(SMALL, "cluster=local", "cluster.workers=1").cluster, 1.0):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        assert {address.ip for address in listening(family)} == {"127.0.0.1"}
        with build_opener(ProxyHandler({})).open(re.search(r"Dashboard: (\S+)", caplog.text)[1]) as page:
            assert b"Bokeh.embed" in page.read()
