"""`verify --time`: with a launcher that makes its times up, and with the real ones on faked nodes."""

import json
import shlex
import sys
from pathlib import Path

import pytest

import sweeper
from sweeper.libraries.header import read_header
from sweeper.libraries.launching import Nodes
from sweeper.verification.nodes import faked
from tests.sweeper.libraries.helpers import command
from tests.sweeper.verification.releases import installation, needs_openmpi, on

pytestmark = pytest.mark.usefixtures("workdir")

# A call takes 1 ms plain. The launches of a kind differ by up to 4 %.
LAUNCHER = """
import json, os, sys
setup = json.load(open("setup.json"))
kind = "overridden" if os.environ.get("OMPI_MCA_coll_adapt_priority") == "0" else (
    "tuned" if "OMPI_MCA_coll_tuned_dynamic_rules_filename" in os.environ else "plain")
calls = [word for word in sys.argv[3:] if ":" in word][: setup.get("room")]
with open("launches", "a+") as log:
    print(kind if calls else "layout", file=log)
    log.seek(0)
    noise = 1 + log.read().split().count(kind) / 100
for first in setup.get("nodes", [0, 0, 2, 2]):
    print("collsweep node", first)
for call in calls:
    times = setup.get(kind, {})
    print("collsweep time", call, times.get(call, times.get("others", 1)) * noise / 1000)
"""
TABLE = """
library: {library}
collectives:
  bcast: [{{min_ranks: 4, max_ranks: 4, min_size: 1000, max_size: {most}, algorithm: binomial}}]
derived:
  for: {{nodes: [2], ranks_per_node: 2, placement: {placement}, predicted: ["bcast on 2 x 2: 1024=1.5 4096=6"]}}
"""


def select(library="openmpi", most=5000, placement="block"):
    Path("mine.yaml").write_text(TABLE.format(library=library, most=most, placement=placement))
    command(f"select mine.yaml --format {library} --out tuning")


def timed(status=0, options="", **setup):
    Path("launcher.py").write_text(LAUNCHER)
    Path("setup.json").write_text(json.dumps(setup))
    Path("launches").write_text("")
    return command(f"verify tuning --time --launcher '{sys.executable} -S launcher.py' {options}", status).said


@needs_openmpi
def test_the_gain_of_each_call_and_their_mean_stand_beside_the_prediction():
    select()
    said = timed(tuned={"bcast:1024": 0.5, "bcast:4096": 0.125})
    assert "2.00x 1.92..2.08 1.50x" in said
    assert "8.00x 7.70..8.32 6.00x" in said
    assert "geometric mean 4.00x 3.85..4.16 3.00x" in said
    assert Path("launches").read_text().split() == ["layout", *(["plain", "tuned", "tuned", "plain"] * 3)[:10]]
    assert not list(Path().glob(".collsweep*"))


@needs_openmpi
def test_only_a_call_that_is_slower_beyond_the_spread_fails():
    select()
    assert "Passed" in timed(tuned={"bcast:1024": 1.03})
    said = timed(1, tuned={"bcast:1024": 1.05, "bcast:4096": 0.1})
    assert said.count("SLOWER") == 1
    assert "every launch was slower than any plain one for bcast of 1KiB." in said


@needs_openmpi
@pytest.mark.parametrize("nodes", [[0, 1, 0, 1], [0, 1, 2, 3], [0, 0, 0, 3]])
def test_another_layout_gets_no_prediction_and_a_ladder_of_sizes(nodes):
    select(most=40000)
    said = timed(nodes=nodes)
    assert "The table is for another layout" in said
    assert "predicted" not in said
    assert all(f"bcast {size} " in said for size in ("2KiB", "8KiB", "32KiB"))


@needs_openmpi
def test_calls_are_skipped_for_memory_and_for_time():
    select()
    assert "Skipped 1 call for memory" in timed(options="--max-buffer 2KiB")
    assert "Skipped 1 call for time" in timed(room=1)
    assert "raise --max-time" in timed(1, room=0)
    assert "no rule to time on 6 ranks" in timed(2, nodes=[0, 0, 2, 2, 4, 4])


@needs_openmpi
@pytest.mark.parametrize(
    ("overridden", "printed"),
    [
        ({"bcast:1024": 0.5, "bcast:4096": 0.5}, True),
        ({"bcast:1024": 0.99, "bcast:4096": 0.99}, False),
        ({"bcast:1024": 0.5, "bcast:4096": 0.5, "reduce:4096": 2}, False),
    ],
    ids=["faster", "within the spread", "a call without a rule is slower"],
)
def test_the_flag_that_overrides_a_component_is_printed_only_if_that_was_faster(overridden, printed, monkeypatch):
    select()
    monkeypatch.setenv("OMPI_MCA_coll_adapt_priority", "100")
    said = timed(overridden=overridden)
    assert "Ruled calls can go to adapt here" in said
    assert ("--mca coll_adapt_priority 0" in said) == printed
    assert "coll_adapt_priority" not in timed(overridden=overridden, room=2)


@needs_openmpi
def test_mistakes_are_named():
    select()
    for words, message in {
        "--nodes 2": "--nodes is for timing; add --time",
        "--time --ranks 4": "--ranks is for faked nodes",
        "--time --launcher no-such-launcher": "cannot start no-such-launcher",
        "--time --launcher srun --nodes 2": "a whole --launcher sets the layout",
        '--time --launcher "srun \'"': "no closing quotation",
    }.items():
        assert message in command(f"verify tuning {words}", 2).said
    Path("tuning.han").unlink()
    assert "there is no tuning.han" in timed(2)
    Path("bare").write_text("1 7 1 0 1\n0 6 0 0\n")
    assert "has no layout; add --ranks-per-node" in command("verify bare --time", 2).said


@on("openmpi-5.0", "mpich")
def test_the_real_launcher_fills_the_nodes_that_it_finds_as_the_header_says(library, workdir, monkeypatch):
    select(library, placement="cyclic")
    assert read_header(Path("tuning").read_text()).cyclic
    options, variables = faked(installation(library), Nodes((2, 2)), workdir)
    for setting in variables.items():
        monkeypatch.setenv(*setting)
    if library == "mpich":
        hosts = shlex.join(options[:-2]).replace(":2", "")
    else:
        hosts = shlex.join(options[:-2]).replace("--map-by slot", "")
    timings = sweeper.verify("tuning", time=True, launcher=hosts, max_buffer="2KiB")
    assert timings.nodes == Nodes((2, 2), cyclic=True)
    ((collective, size, ruled, predicted, plain, tuned, overridden),) = timings.calls
    assert (collective, size, ruled, predicted) == ("bcast", 1024, True, 1.5)
    assert (len(plain), len(tuned), len(overridden)) == (5, 5, 0)
