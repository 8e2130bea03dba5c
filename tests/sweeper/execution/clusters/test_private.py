"""What another user of the machine can do with the clusters that collsweep starts. All of them are on loopback."""

import asyncio
import json
import os
import re
import ssl
import stat
import sys
import tempfile
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from distributed import Security
from distributed.core import rpc

import sweeper
from simcore.errors import InputError
from sweeper.cli import main
from sweeper.execution.clusters.start import open_workers
from sweeper.execution.clusters.workers import connected_workers
from sweeper.inputs.errors import SweepError
from tests.sweeper.helpers import SMALL, experiment, write_experiment
from tests.sweeper.processes import PBS, listening, wait_for

pytestmark = pytest.mark.usefixtures("workdir")

JOB = ["cluster=pbs", "cluster.jobs=1", "cluster.cores=1", "cluster.interface=lo", "cluster.timeout=30s"]
PATH = "__import__('sys').path"
PAGES = ["", "status", "health", "metrics", "info/main/logs.html", "json/identity.json", "statics/css/base.css"]


def answers(address, context=None):
    async def ask():
        async with rpc(address, connection_args={"ssl_context": context}, timeout=0.2) as server:
            return await server.echo(data="hello")

    try:
        return asyncio.run(ask()) == "hello"
    except OSError:
        return False


def strangers():
    """Without a certificate, and with one of their own. They trust any server, so only the server can refuse."""
    contexts = [ssl.create_default_context(), Security.temporary().get_connection_args("client")["ssl_context"]]
    for context in contexts:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return contexts


def page(url):
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=30) as answer:
            return answer.read()
    except HTTPError as error:
        assert error.code == 404
        return None


def started(workers):
    workers.adapt(1, [])
    [worker] = wait_for(lambda: connected_workers(workers.client))
    return worker


def assert_ports_refuse_strangers(workers, worker):
    addresses = [workers.client.scheduler.address, worker["address"], worker["nanny"]]
    ports = [urlsplit(address).port for address in addresses]
    for port in ports:
        assert not answers(f"tcp://127.0.0.1:{port}")
        assert not any(answers(f"tls://127.0.0.1:{port}", context) for context in strangers())
    for address in addresses:
        assert workers.client.sync(workers.client.rpc(address).echo, data="hello") == "hello"
    return ports


def assert_pages_need_the_link(workers, worker, link, dask_ports):
    assert b"Bokeh.embed" in page(link)
    process = psutil.Process(workers.client.run(os.getpid)[worker["address"]])
    family = {psutil.Process(), *psutil.Process().children(), process, process.parent()}
    sockets = listening(family)
    assert {socket.ip for socket in sockets} == {"127.0.0.1"}
    ports = {socket.port for socket in sockets} - set(dask_ports)
    assert ports == {urlsplit(link).port, worker["services"]["dashboard"]}
    for port in ports:
        assert [path for path in PAGES if page(f"http://127.0.0.1:{port}/{path}") is not None] == []
        sitemap = page(f"http://127.0.0.1:{port}/sitemap.json")
        assert sitemap is None or json.loads(sitemap) == {"paths": ["/sitemap.json"]}


def assert_imports_are_private(workers, worker, shared):
    paths = [*workers.client.run_on_scheduler(eval, PATH), *workers.client.run(eval, PATH)[worker["address"]]]
    folders = {shared / Path(path).relative_to(shared).parts[0] for path in paths if path.startswith(str(shared))}
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in folders} == {0o700}


@pytest.mark.parametrize("overrides", [["cluster=local", "cluster.workers=1"], JOB], ids=["local", "batch"])
def test_another_user_gets_nothing_from_a_cluster(commands, workdir, monkeypatch, caplog, overrides):
    commands(**PBS)
    (planted := workdir / "tmp" / "dask-scratch-space").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(planted.parent))
    monkeypatch.setattr(tempfile, "tempdir", str(planted.parent))
    before = list(sys.path)
    with caplog.at_level("INFO", "sweeper"), open_workers(experiment(SMALL, *overrides).cluster, 1.0) as workers:
        worker = started(workers)
        ports = assert_ports_refuse_strangers(workers, worker)
        assert_pages_need_the_link(workers, worker, re.search(r"Dashboard: (\S+)", caplog.text)[1], ports)
        assert_imports_are_private(workers, worker, planted.parent)
    assert sys.path == before
    wait_for(lambda: list(planted.parent.iterdir()) == [planted])
    assert not any(planted.iterdir())


@pytest.mark.parametrize(
    ("options", "folder"),
    [("{}", "it's a $folder"), ('{security:true,shared_temp_directory:"~"}', "home")],
    ids=["default", "released site file"],
)
def test_the_keys_reach_the_job_alone_and_are_removed(commands, workdir, monkeypatch, options, folder):
    commands(**PBS)
    for name in ("it's a $folder", "home"):
        (workdir / name).mkdir()
    monkeypatch.chdir(workdir / "it's a $folder")
    monkeypatch.setenv("HOME", str(workdir / "home"))
    with open_workers(experiment(SMALL, *JOB, f"cluster.options={options}").cluster, 1.0) as workers:
        assert started(workers)["address"].startswith("tls://")
        [keys] = (workdir / folder).glob(".collsweep-keys-*")
        assert {stat.S_IMODE(path.stat().st_mode) for path in [keys, *keys.iterdir()]} == {0o700, 0o600}
        assert "BEGIN" not in Path("job.sh").read_text()
    assert not keys.exists()


def test_a_dry_run_makes_no_keys(workdir, capsys):
    assert main(["run", str(write_experiment()), *JOB, "--dry-run"]) == 0
    shown = capsys.readouterr().out
    assert " tls://SCHEDULER:PORT " in shown
    assert "BEGIN" not in shown
    assert not list(workdir.rglob("*.pem"))


def test_a_job_that_cannot_read_the_keys_says_so_and_a_failed_run_removes_them(commands, workdir):
    commands(qsub='mv .collsweep-keys-*/key.pem .; bash "$1"')
    with pytest.raises(SweepError, match=r"cannot read the keys in .*; set cluster.options.shared_temp_directory"):
        sweeper.run(SMALL, JOB)
    assert not list(workdir.glob(".collsweep-keys-*"))
    with pytest.raises(SweepError, match=r"cannot write the jobs' keys to .*nowhere"):
        sweeper.run(SMALL, [*JOB, "cluster.options.shared_temp_directory=nowhere"])


@pytest.mark.parametrize("option", ["security=false", "protocol=tcp", "scheduler_options.protocol=tcp"])
def test_no_option_turns_tls_off(option):
    with pytest.raises(InputError, match="batch jobs always use TLS"):
        sweeper.run(SMALL, [*JOB, f"cluster.options.{option}"])
