"""End times against SimGrid's: those recorded for public traces, and live ones for random programs."""

import csv
import os
import re
import subprocess

import pytest

import simcore
from simcore.network.hostfile import parse_hostfile
from simcore.traces import read_trace
from tests.needs import DATA, SHARED, needs_program, needs_shared
from tests.simcore.traces.programs import RandomProgram

PUBLIC = SHARED / "public"
# The 64-rank recordings take minutes in all, so by default only these of their rows run.
QUICK = {
    ("recorded/fft64.txt", "simgrid_cluster_backbone.xml"),
    ("recorded/fft64.txt", "simgrid_cluster_fat_tree.xml"),
    ("recorded/halo64.txt", "simgrid_cluster_backbone.xml"),
    ("recorded/halo64.txt", "made_torus_4x4x4_limiter.xml"),
}
EVERY_ROW = bool(os.environ.get("COLLSWEEP_EVERY_TRACE"))
# In these SimGrid's counter has grown to 2 by the last `test`, which so takes 100 us longer than ours.
COUNTER = {"simgrid-3.32/actions_with_isend.index": 1e-4, "old-3.19/actions_with_isend.index": 1e-4}


@needs_shared
@pytest.mark.parametrize("folder", ["simgrid-3.32", "batsim", "recorded", "old-3.19", "old-2013"])
def test_the_end_times_that_simgrid_recorded(folder):
    rows = csv.DictReader((PUBLIC / "traces" / "expected.csv").read_text().splitlines())
    rows = [row for row in rows if row["trace"].startswith(folder)]
    assert len(rows) >= 9
    for row in rows:
        if row["ranks"] == "64" and not (EVERY_ROW or (row["trace"], row["platform"]) in QUICK):
            continue
        platform = simcore.load_platform(PUBLIC / "platforms" / row["platform"])
        hostfile = PUBLIC / "platforms" / row["hostfile"]
        hosts = parse_hostfile(hostfile.read_bytes(), hostfile.name, platform) if row["hostfile"] else None
        selector = "simgrid." + (row["options"].partition("coll-selector:")[2] or "default")
        replay = simcore.replay(platform, PUBLIC / "traces" / row["trace"], hosts, selector)
        assert replay.ends.size == int(row["ranks"])
        assert replay.seconds + COUNTER.get(row["trace"], 0) == pytest.approx(float(row["exact_s"]), rel=1e-6), row


@needs_shared
@pytest.mark.parametrize(
    ("trace", "dialect"),
    [
        ("recorded/irregular16.txt", "current"),
        ("old-3.19/actions_split.index", "no tags"),
        ("old-3.19/app32/smpi_replay.txt", "displacements"),
        ("old-2013-displacements/actions_alltoallv.txt", "displacements"),
        ("old-2013-pN/actions_bcast.txt", "named ranks"),
    ],
)
def test_the_dialects_of_real_traces(trace, dialect):
    assert read_trace(PUBLIC / "traces" / trace).dialect == dialect


@needs_program("smpirun")
@pytest.mark.parametrize("seed", range(int(os.environ.get("COLLSWEEP_TRACE_SEEDS", 12))))
def test_random_programs_end_when_simgrid_says(tmp_path, seed):
    platform = DATA / "platforms" / f"{['calibrated', 'backbone', 'torus', 'dragonfly'][seed % 4]}.xml"
    ranks, per_node = 2 + seed % 7, 1 + seed % 3
    hosts = [f"n{rank // per_node * 37}" for rank in range(ranks)]
    (tmp_path / "platform.xml").write_text(platform.read_text().replace('core="16"', 'core="2"'))
    (tmp_path / "hosts").write_text("\n".join(hosts) + "\n")
    # Two differences that docs/traces.md names show only under this platform's protocol: the order in which
    # SimGrid's replayer pays a scan's receive overheads, and its eager messages that overtake others of their tag.
    spared = {"scans": False, "tags": 10**6} if platform.stem == "calibrated" else {}
    (tmp_path / "app.txt").write_text(RandomProgram(seed, ranks, 100, **spared).text())
    (tmp_path / "app.index").write_text("app.txt\n")
    command = f"smpirun -np {ranks} -platform platform.xml -hostfile hosts -replay app.index"
    command += " --cfg=network/optim:Full --cfg=surf/precision:1e-13 --log=smpi_replay.fmt:%.17r%e%m%n"
    log = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True, timeout=300).stderr
    ends = re.findall(r"(\S+) Simulation time", log)
    assert ends, log
    replay = simcore.replay(simcore.load_platform(tmp_path / "platform.xml"), tmp_path / "app.index", hosts)
    assert replay.seconds == pytest.approx(float(ends[-1]), rel=1e-6)
