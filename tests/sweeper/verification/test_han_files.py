"""What the files and the launch line assume of han, held to the real Open MPI on faked nodes."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from simcore.labels import Label
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.launching import Nodes
from sweeper.libraries.openmpi import writer
from sweeper.libraries.openmpi.settings import SWITCHES
from sweeper.libraries.registry import LIBRARIES
from sweeper.libraries.table_file import read_table
from sweeper.reporting.selection_table import SelectionTable
from sweeper.verification.installation import run_process
from sweeper.verification.nodes import faked
from tests.needs import DATA
from tests.sweeper.libraries.helpers import picks, rule, table
from tests.sweeper.libraries.test_han_files import DROPPED, READ_ALIKE
from tests.sweeper.verification.releases import installation, on, run_on_nodes
from tests.sweeper.verification.test_nodes import PROGRAM as PRINTS_NODES

pytestmark = pytest.mark.usefixtures("workdir")

# Sums COUNT ints that lie OFFSET ints behind the buffer's address.
SUMS = """#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
static int offset;
static void add(void *from, void *to, int *count, MPI_Datatype *type) {
    for (int at = offset; at < offset + *count; at++)
        ((int *) to)[at] += ((int *) from)[at];
}
int main(int argc, char **argv) {
    int rank, size, one = 1, wrong = 0, count = atoi(argv[1]);
    MPI_Aint shift = 4 * (offset = atoi(argv[2]));
    MPI_Datatype type;
    MPI_Op op;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Type_create_hindexed(1, &one, &shift, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(add, 1, &op);
    int *sent = calloc(offset + count, 4), *sums = calloc(offset + count, 4);
    for (int at = 0; at < count; at++)
        sent[offset + at] = at;
    MPI_Allreduce(sent, sums, count, type, op, MPI_COMM_WORLD);
    for (int at = 0; at < count; at++)
        wrong += sums[offset + at] != at * size;
    if (rank == size - 1)
        printf("wrong elements: %d\\n", wrong);
    return MPI_Finalize();
}
"""


def build(library, source):
    Path("app.c").write_text(source)
    installation(library).build([Path("app.c")], Path("app"))


def printed_options(chosen):
    """Those of an export without a version."""
    return shlex.split(SelectionTable(Path("table"), read=chosen).export("rules.txt").command)[1:-1]


def launch(library, counts, options, *command):
    """The launcher's exit status and output, with the options as the only mapping."""
    (folder := Path("nodes").absolute()).mkdir(exist_ok=True)
    found = installation(library)
    nodes = faked(found, Nodes(counts), folder)
    kept = re.sub(r"--map-by \S+|-n \d+$", "", shlex.join(nodes.options))
    status, output = run_process([found.launcher, *shlex.split(kept), *options, *command], nodes.variables)
    return status, re.sub(r".*Warning: setpgid.*\n", "", output)  # A race in the launcher, which does no harm.


def messages_of(library, command, options):
    """What a rank that leads no node sends, on two nodes of two ranks."""
    watching = {"pml": "ob1,monitoring", "pml_monitoring_enable": 2, "pml_monitoring_enable_output": 3}
    watching["pml_monitoring_filename"] = Path("sent").absolute()
    run_on_nodes(library, (2, 2), command, options=[*writer.mca(watching), *options])
    return tuple(re.findall(r"^I\t.*", Path("sent.1.prof").read_text(), re.MULTILINE))


@on("openmpi", "openmpi-5.0")
@pytest.mark.parametrize(("placement", "firsts"), [("block", "0 0 2 2"), ("cyclic", "0 1 0 1")])
def test_the_launch_line_gives_the_tables_layout_and_both_releases_take_its_files(library, placement, firsts):
    build(library, PRINTS_NODES)
    chosen = table(allreduce=[rule("han_simple")], gather=[rule("basic_linear", min_ranks=4, max_ranks=4)])
    chosen = replace(chosen, assumes=frozenset(ASSUMPTIONS), made_for={"ranks_per_node": 2, "placement": placement})
    assert launch(library, (3, 3), printed_options(chosen), "./app") == (0, f"{firsts} ")


@on("openmpi-5.0")
@pytest.mark.parametrize(
    ("collective", "counts", "arguments"),
    [
        ("allreduce", (4, 4), "6000 100000"),
        ("bcast", (16, 16), "1048584 131073"),
    ],
)
def test_simple_breaks_a_call_that_a_plain_run_gets_right(library, collective, counts, arguments):
    build(library, (DATA / "bcast-two-datatypes.c").read_text() if collective == "bcast" else SUMS)
    unchecked = table(**{collective: [rule("han_simple")]})
    assert not printed_options(unchecked)
    Path("rules.han").write_text(writer.han_file(unchecked, (5, 0))[".han"])
    flags = writer.mca(writer.loading(unchecked, Path("rules").absolute()))
    plain, simple = (launch(library, counts, options, "./app", *arguments.split()) for options in ([], flags))
    assert plain == (0, "wrong elements: 0\n") != simple


@on("openmpi-5.0")
def test_han_drops_just_the_files_that_the_reader_refuses(library):
    build(library, "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }")
    texts = [*READ_ALIKE, *(text for text, _ in DROPPED)]
    # Each rank reads a file of its own.
    for rank, text in enumerate(texts):
        Path(f"han.{rank}").write_bytes(text.encode())
    start = f"OMPI_MCA_coll_han_dynamic_rules_filename={Path.cwd()}/han.$OMPI_COMM_WORLD_RANK exec ./app"
    options = writer.mca({"coll_han_use_dynamic_file_rules": 1, "coll_han_verbose": 5})
    output = run_on_nodes(library, (len(texts),), ["sh", "-c", start], options=options)
    assert sorted(map(int, re.findall(r"read \d+ rules from \S+/han\.(\d+)", output))) == list(range(len(READ_ALIKE)))


@on("openmpi-5.0")
def test_hans_algorithms_can_be_forced(library):
    build(library, SUMS)

    forcing = [
        LIBRARIES["openmpi"].forcing("allreduce", Label(f"openmpi.{name}")) for name in ("han", "han_simple", "default")
    ]
    assert len({messages_of(library, ["./app", "100000", "0"], options) for options in forcing}) == 3


@on("openmpi-5.0")
def test_the_sites_own_files_keep_the_calls_that_have_no_rule(library, monkeypatch):
    Path("tuned").write_text("2  2 1 0 1 0 1 0 0  3 1 0 2 0 1 0 0 9000 4 0 0")
    Path("han").write_text("2 allreduce 1 2 1 1 2 0 han @simple 2048 tuned  scatter 1 inter_node 1 1 1 0 basic")
    for component, switch in SWITCHES.items():
        monkeypatch.setenv(f"OMPI_MCA_{switch}", "1")
        monkeypatch.setenv(f"OMPI_MCA_coll_{component}_dynamic_rules_filename", str(Path(component).absolute()))
    bounds = {"min_ranks": 4, "max_ranks": 4, "min_size": 1024, "max_size": 4095}
    chosen = table(allreduce=[rule("recursive_doubling", **bounds)], alltoall=[rule("pairwise", **bounds)])
    notes = SelectionTable(Path("table"), read=chosen).export("rules.txt").notes
    assert sum("rules are kept" in note for note in notes) == 2
    both = read_table("rules.txt")
    ruled = ["recursive_doubling"] * 2
    assert picks(both, sizes=[1023, 1024, 4095, 4096]) == ["han_simple", *ruled, "basic_linear"]
    assert picks(both, ranks=5, sizes=[2047, 2048]) == ["han_simple", "basic_linear"]
    assert picks(both, "alltoall", sizes=[1023, 1024, 4095, 4096]) == ["linear", "pairwise", "pairwise", "linear_sync"]
    assert both.layer.lookup("scatter", 4, 8, "one-per-node").algorithm == "openmpi.basic"

    def messages(count, options):
        return messages_of(library, ["./app", count, "0"], options)

    build(library, SUMS)
    flags = printed_options(chosen)
    assert [messages(count, flags) == messages(count, []) for count in ("255", "256", "1024")] == [True, False, True]


@on("openmpi")
def test_a_sites_file_that_is_dormant_faulty_or_an_earlier_export_is_not_kept(library, monkeypatch):
    def export(site, switch="1"):
        Path("site").write_text(site)
        monkeypatch.setenv("OMPI_MCA_coll_tuned_use_dynamic_rules", switch)
        monkeypatch.setenv("OMPI_MCA_coll_tuned_dynamic_rules_filename", str(Path("site").absolute()))
        exported = SelectionTable(Path("table"), read=table(alltoall=[rule("pairwise")])).export("rules.txt")
        return list(read_table("rules.txt").rules), " ".join(exported.notes)

    bcast = "1 7 1 0 1 0 1 0 0"
    assert export(bcast, "0") == export(f"# Written by collsweep\n{bcast}") == (["alltoall"], "")
    assert export(bcast)[0] == ["alltoall", "bcast"]
    assert "rules are not kept, as it ends where" in export(bcast[:-2])[1]
