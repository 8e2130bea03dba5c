"""`select --format site`: which tables it takes, and what it does to the folder."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import sweeper
from simcore.errors import InputError
from sweeper.libraries.table_file import read_table
from sweeper.reporting.selection_table import SelectionTable
from sweeper.reporting.site.layouts import layouts_of
from tests.sweeper.libraries.helpers import command, rule, table
from tests.sweeper.reporting.site.sites import layout_table, run
from tests.test_docs import blocks
from tests.test_docs import run as run_docs

pytestmark = pytest.mark.usefixtures("workdir")
SWEEP = ["collectives=allreduce,bcast", "algorithms=[openmpi.*]", "nodes=[2,3]", "sizes=[32KiB,1MiB]", "cluster=serial"]
FAST = {"audit": False, "commutative": True, "uniform_types": True, "min_gain": "0%", "cache": None}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    places = ["platforms=[fat-tree,torus]", "ranks_per_node=[1,4]", "placement=[block,cyclic]"]
    return sweeper.run(None, [*SWEEP, *places], tmp_path_factory.mktemp("result"), cache=None)


def export(one, folder="site"):
    return SelectionTable(Path("table.json"), read=one).export(folder, "site")


def files():
    return {str(path.relative_to("site")): path.read_bytes() for path in Path("site").rglob("*") if path.is_file()}


def test_each_layout_gets_the_table_that_was_derived_for_it(result):
    tables = sweeper.select(result, platform="torus", format="site", out="site", **FAST)
    assert {path.name for path in Path("site/layouts").iterdir()} == {"1-block", "4-block", "4-cyclic"}
    for one in tables:
        place = one.selections[0].place
        name = "1-block" if place["ranks_per_node"] == 1 else f"4-{place['placement']}"
        one.export("alone.txt")
        assert read_table(Path("site/layouts", name, "rules.txt")).rules == read_table(Path("alone.txt")).rules
    readme = Path("site/README.txt").read_text()
    assert "2..3 nodes of 4 ranks in cyclic mapping" in readme
    assert "--commutative" in readme
    assert run("sha256sum", "-c", "collsweep.sha256", cwd="site").returncode == 0
    assert str(Path.cwd()).encode() not in b"".join(files().values())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"out": "site"}, "for platform fat-tree and torus; pick one, as with `platform='fat-tree'`"),
        ({"out": "site", "platform": "torus", "robust": True}, "drop `robust=`"),
        ({"out": "site", "platform": "torus", "library": "any"}, "the table is for any library"),
        ({"platform": "torus"}, "name it with `out=`"),
    ],
)
def test_tables_that_make_no_site(result, keywords, message):
    out = keywords.pop("out", None)
    with pytest.raises(InputError, match=message):
        sweeper.select(result, **keywords, **FAST).export(out, "site")
    assert not Path("site").exists()


@pytest.mark.parametrize(
    ("made_for", "message"),
    [
        ({"nodes": None}, "does not record the layout"),
        ({"ranks_per_node": "2; reboot"}, "not a whole number"),
        ({"nodes": [[2]]}, "not a whole number"),
        ({"placement": "spiral"}, "placement"),
        ({"workload": "app"}, "for one application"),
    ],
)
def test_a_table_without_a_usable_layout(made_for, message):
    with pytest.raises(InputError, match=message):
        export(layout_table("openmpi", **{"placement": "block"} | made_for))


def test_scattered_nodes_are_block_mapping_so_only_one_such_table_fits():
    block, scattered = (layout_table("openmpi", placement) for placement in ("block", "random:1"))
    assert [layout.name for layout in layouts_of([scattered], [])] == ["2-block"]
    with pytest.raises(InputError, match="block or random:1"):
        layouts_of([block, scattered], [])


def test_a_tables_json_makes_a_site_and_its_names_stay_text(result):
    sweeper.select(result, platform="torus", ranks_per_node=4, where={"placement": "cyclic"}, out="t.json", **FAST)
    document = json.loads(Path("t.json").read_text())
    document["derived"]["for"]["platform"] = "\n$(hostile) [hostile] ]] \x1b[2J"
    Path("t.json").write_text(json.dumps(document))
    assert "2..3 nodes of 4 ranks in cyclic mapping" in command("select t.json --format site --out site").said
    assert {name for name, text in files().items() if b"hostile" in text} == {
        "README.txt",
        "layouts/4-cyclic/rules.txt",
    }
    assert r"platform \n$(hostile) [hostile] ]] \x1b[2J" in Path("site/README.txt").read_text()


def test_the_manuals_example():
    [script] = blocks("site.md", "sh")
    assert "layouts/4-cyclic: 2..4 nodes" in run_docs(["bash", "-euc", script], Path.cwd())


def test_a_layout_whose_rules_are_all_unsafe_runs_plain():
    unsafe = replace(table(allreduce=[rule("ring")]), made_for={"nodes": [2], "ranks_per_node": 2})
    notes = " ".join(export(unsafe).notes)
    assert "Left out: allreduce openmpi.ring" in notes
    assert "No rule is left for 2 nodes of 2 ranks" in notes
    assert not Path("site/layouts").exists()


def test_a_second_export_removes_what_the_first_wrote_and_nothing_else():
    export(layout_table("openmpi", "cyclic"))
    fresh = files()
    shutil.rmtree("site")
    export(layout_table("openmpi", "block"))
    Path("site/layouts/2-block/notes").write_text("mine")
    Path("site/layouts/2-block/rules.txt").write_text("edited")
    Path("outside").write_text("")
    with Path("site/collsweep.sha256").open("a") as manifest:
        manifest.write(run("sha256sum", "../outside", cwd="site").stdout)
    export(layout_table("openmpi", "cyclic"))
    assert files() == fresh | {"layouts/2-block/notes": b"mine", "layouts/2-block/rules.txt": b"edited"}
    assert Path("outside").exists()


def test_a_file_that_is_not_as_an_export_wrote_it_is_not_replaced():
    export(layout_table("openmpi", "block"))
    Path("site/README.txt").write_text("mine")
    before = files()
    with pytest.raises(InputError, match=r"README\.txt is not as an export wrote it"):
        export(layout_table("openmpi", "cyclic"))
    assert files() == before
    with pytest.raises(InputError, match="cannot write"):
        export(layout_table("openmpi", "cyclic"), "site/README.txt")
