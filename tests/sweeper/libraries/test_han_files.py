"""han's rules files: read, paired with tuned's, and swept."""

import shutil
from pathlib import Path

import pytest

import sweeper
from simcore import InputError
from sweeper.libraries.table_file import parse_table, read_table
from tests.needs import DATA
from tests.sweeper.helpers import only_reason, sweep, write_experiment
from tests.sweeper.libraries.helpers import command, picks
from tests.test_docs import blocks, run

pytestmark = pytest.mark.usefixtures("workdir")

HAN = "1\nbcast 1\nglobal_communicator 1\n1 2\n0 han @simple\n32768 tuned\n"
MINE = """library: openmpi
assumes: [commutative, uniform-types]
collectives:
  allreduce:
    - {min_ranks: 8, max_ranks: 16, max_size: 100, algorithm: han_simple}
    - {min_ranks: 4, max_ranks: 12, min_size: 64KiB, algorithm: ring}
  allgather: [{min_ranks: 8, max_ranks: 40, min_size: 8, max_size: 1KiB, algorithm: bruck}]
  alltoall: [{max_ranks: 16, algorithm: pairwise}]
"""


def read(text):
    return parse_table(text.encode(), "rules")


READ_ALIKE = [
    (DATA / "rules" / "han.txt").read_text(),
    " ".join(HAN.split()),
    HAN.replace("\n", " # 7 words\r\n\r\n"),
    HAN.replace("@simple", "@ 2"),
    HAN.replace("32768", "032768"),
    HAN.replace("1 2\n", "0x1 ranks, 02 rules\n"),
    HAN.replace("tuned", "tuned [64 128]"),
    HAN.replace("1 2\n", "1 3\n0 basic\n"),
    "2 bcast 1 2 1 1 1 0 basic" + HAN[1:],
]


@pytest.mark.parametrize("text", READ_ALIKE)
def test_hans_file_as_people_write_it(text):
    assert picks(read(text), "bcast", sizes=[0, 32767, 32768]) == ["han_simple", "han_simple", "default"]
    assert read(text) == read(HAN)


def test_a_file_of_numbers_on_one_line_is_hans_by_its_first_component():
    assert read("1 7 1 2 2 1 0 4 1 0 tuned").layer
    assert read("1\n7 1 2 1 block 1 2\n0 tuned\n8 han [1]").layer
    assert not read("1 7 1 0 1 0 0 0 0 tuned decides").plain


DROPPED = [
    ("0" + HAN[1:], "line 1: it has 0 collectives"),
    ("2" + HAN[1:], "line 6: it ends where a collective should follow, so han would drop"),
    (HAN.replace("bcast", "Bcast"), "line 2: 'Bcast' is no collective.* did you mean 'bcast'"),
    (HAN.replace("global_communicator", "3"), "line 3: '3' is no level"),
    (HAN.replace("1 2\n", "2 2\n"), "line 4: a block is for 2 ranks"),
    (HAN.replace("1 2\n", "1 3\n"), "line 6: it ends where a rule's size should follow"),
    (HAN.replace("0 han", "8 han"), "line 5: a block's first rule has size 8"),
    (HAN.replace("han @", "han@"), "line 5: 'han@simple' is no component"),
    (HAN.replace("simple", "reproducible"), "line 5: 'reproducible' is no bcast algorithm"),
    (HAN.replace("tuned", "3"), "line 6: '3' is no component"),
    (HAN.replace("32768", "32k"), "line 6: a rule's size is '32k'"),
    (HAN.replace("tuned", "tuned [64 more"), "line 6: it ends where a segment size"),
]


@pytest.mark.parametrize(("text", "message"), DROPPED)
def test_a_mistake_for_which_han_would_drop_the_file_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_what_han_ignores_is_named(caplog):
    assert read(HAN + "65536 han\n") == read("2 alltoall 1 2 1 1 1 0 tuned" + HAN[1:]) == read(HAN)
    assert "line 7: the counts end before this" in caplog.text
    assert "han does not take alltoall" in caplog.text


def test_select_shows_hans_file_and_looks_a_call_up():
    Path("han.txt").write_text(HAN)
    assert "1.. 0B..<32KiB openmpi.han_simple 1.. 32KiB.. openmpi.default" in command("select han.txt").said
    lookup = "select han.txt --ranks 8 --size 8 --lookup "
    assert "openmpi.han_simple in openmpi.han's file, rule 1" in command(lookup + "bcast").said
    assert "openmpi.han in openmpi.han's file, no rule matches" in command(lookup + "reduce").said
    assert "8B: openmpi.default no rule matches" in command(lookup + "bcast --ranks-per-node 1").said


@pytest.mark.parametrize("format", ["openmpi", "openmpi-json"])
def test_an_export_reads_back_with_hans_file_as_the_same_table(format, caplog):
    Path("mine.yaml").write_text(MINE)
    sweeper.select("mine.yaml").export("first", format)
    mine, back = read_table("mine.yaml"), read_table("first")
    assert (back.layer, back.plain, caplog.text) == (None, "openmpi.han", "")
    sizes = [1, 7, 8, 100, 101, 1024, 1025, 65535, 65536]
    for collective in mine.rules:
        for ranks in (3, 4, 8, 12, 13, 17, 40, 41):
            assert picks(back, collective, ranks, sizes) == picks(mine, collective, ranks, sizes)
    sweeper.select("first").export("second", format)
    assert Path("second.han").read_text() == Path("first.han").read_text()


def test_a_file_beside_is_read_only_if_the_header_names_it_for_a_release_with_han():
    Path("mine.yaml").write_text("collectives: {bcast: [openmpi.chain]}")
    sweeper.select("mine.yaml", library_version="4.1").export("old.txt")
    Path("site.txt").write_text("1 7 1 0 1\n0 2 4 0")
    shutil.copy("old.txt.han", "site.txt.han")
    assert [read_table(name).plain for name in ("old.txt", "site.txt")] == [None, None]


def times(*algorithms, collective="bcast"):
    keys = {"collectives": [collective], "nodes": [3], "ranks_per_node": [2], "sizes": [8, "256KiB"]}
    group = sweep(algorithms=list(algorithms), **keys)[collective]
    return group, {
        str(name): group["time"].sel(algorithm=name).values.ravel().tolist() for name in group["algorithm"].values
    }


def test_hans_file_decides_first_and_tuned_there_means_its_rules_or_its_default():
    Path("han.txt").write_text(HAN)
    Path("site.txt").write_text("1 7 2  0 1 0 0 0 0  6 1 0 3 0 0")
    pair = {"table": "site.txt", "han": "han.txt", "name": "pair"}
    named = [f"openmpi.{name}" for name in ("han_simple", "default", "pipeline")]
    _, found = times("./han.txt", "./site.txt", pair, *named)
    simple, default, pipeline = map(found.get, named)
    assert len({simple[1], default[1], pipeline[1]}) == 3
    assert found["table.han"] == [simple[0], default[1]]
    assert found["table.pair"] == [simple[0], pipeline[1]]
    assert found["table.site"] == pipeline


def test_tuneds_rules_reach_hans_steps_and_han_keeps_the_calls_that_its_file_does_not_name():
    Path("han.txt").write_text(HAN)
    Path("steps.txt").write_text("1 0 1 0 1 0 1 0 0")
    _, found = times(
        "./han.txt", {"table": "steps.txt", "han": "han.txt"}, "openmpi.han", "openmpi.linear", collective="allgather"
    )
    assert found["table.han"] == found["openmpi.han"]
    assert found["table.steps"] not in (found["openmpi.han"], found["openmpi.linear"])


@pytest.mark.parametrize(
    ("text", "component"),
    [
        (HAN.replace("han @simple", "adapt"), "adapt"),
        # han's default for large messages does not look at the lower levels.
        ("1 bcast 2 2 1 1 2 0 han @simple 32768 han  intra_node 1 1 1 0 sm", "sm"),
    ],
)
def test_a_cell_that_reaches_a_component_without_a_model_fails(text, component):
    Path("han.txt").write_text(text)
    group, _ = times("./han.txt")
    assert group["time"].notnull().values.ravel().tolist() == [False, True]
    assert f"no model of bcast openmpi.{component}" in only_reason(group)


def test_both_files_of_an_export_are_kept_for_reproduction():
    Path("mine.yaml").write_text(MINE)
    sweeper.select("mine.yaml").export("folder/rules.txt")
    keys = {"algorithms": ["./rules.txt", "openmpi.han_simple"], "nodes": [4], "ranks_per_node": [2], "sizes": [8]}
    first = sweeper.run(write_experiment("folder/experiment.yaml", **keys))
    assert len(set(first["allreduce"]["time"].values.ravel())) == 1
    shutil.rmtree("folder")
    command("reproduce outputs/small")


def test_hans_file_goes_only_with_a_file_for_tuned():
    Path("han.txt").write_text(HAN)
    Path("mine.yaml").write_text(MINE)
    with pytest.raises(InputError, match=r"han\.txt: han's file goes with a rules file for tuned"):
        times({"table": "mine.yaml", "han": "han.txt"})


def test_the_manual_page():
    said = " ".join(run(["bash", "-euo", "pipefail", "-c", "".join(blocks("openmpi.md", "sh"))], Path.cwd()).split())
    assert "bcast on 16 ranks at 4KiB: openmpi.han_simple" in said
    assert "allreduce on 16 ranks at 1MiB: openmpi.ring" in said
