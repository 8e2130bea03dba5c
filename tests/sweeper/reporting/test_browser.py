"""The report in headless Chromium."""

import json
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

import sweeper
from simcore.status import Status
from simcore.units import format_time
from sweeper.cli import main
from sweeper.libraries.policy import Policy
from sweeper.reporting.page import report_html
from sweeper.results.reader import Result
from sweeper.selection.curves import curves_of
from sweeper.selection.tables import selections
from tests.needs import needs_program
from tests.sweeper.helpers import sweep
from tests.sweeper.reporting.results import NAME, PLATFORM, TABLE, WORKLOAD, made_up, result_of

pytestmark = needs_program("chromium", "chromedriver")

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --disable-dev-shm-usage --window-size=1360,1000"
)


class Page:
    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def open(self, result):
        path = self.folder / "report.html"
        path.write_text(report_html(result, Policy()), encoding="utf-8")
        self.driver.get(path.as_uri())
        return path

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return "\n".join(found.text for found in self.all(selector))

    def click(self, selector):
        found = self.all(selector)[0]
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", found)
        found.click()

    def choose(self, **choices):
        for name, text in choices.items():
            menu = Select(self.all(f"#choose-{name}, #cell-{name}")[0])
            menu.select_by_index([option.get_attribute("textContent") for option in menu.options].index(text))

    def traces(self, chart):
        return self.driver.execute_script("return document.getElementById(arguments[0]).data", chart)

    def lines(self, chart):
        """Those of the libraries' algorithms."""
        return {trace["name"]: trace for trace in self.traces(chart) if not trace["name"].startswith("table.")}

    def hover(self, chart, x, y):
        """Moves to these fractions of a chart, from its lower left corner, and returns what pops up."""
        area = self.all(f"#{chart} .nsewdrag")[0]
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", area)
        offset = int((x - 0.5) * area.rect["width"]), int((0.5 - y) * area.rect["height"])
        ActionChains(self.driver).move_to_element_with_offset(area, *offset).perform()
        popped = "return document.querySelector(arguments[0])?.textContent"
        return self.wait(lambda: self.driver.execute_script(popped, f"#{chart} .hovertext"))

    def wait(self, condition):
        return WebDriverWait(self.driver, 30, 0.05).until(lambda _: condition())


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}", *["--no-sandbox"] * as_root]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser, tmp_path):
    """Each test must leave the console clean. The page's policy turns any request into an error there."""
    yield Page(browser, tmp_path)
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_the_controls_show_the_results_own_figures(page, awkward):
    page.open(awkward)
    assert page.all("main > section")[0].get_attribute("id") == "summary"
    page.choose(platform=PLATFORM, ranks_per_node="2", root="3")
    place = {"platform": PLATFORM, "ranks_per_node": 2, "root": 3}
    (selection,) = (selection for selection in selections(curves_of(awkward), "openmpi") if selection.place == place)
    assert page.text("#summary strong").startswith(f"{selection.score().gain:.2f}")
    assert "gain over a plain run of Open MPI 5.0" in page.text("#summary")
    assert "mpirun" in page.text("#summary pre")

    page.click("#tab-bcast")
    page.choose(nodes="4", size="1MiB")
    times = awkward.collectives["bcast"]["time"].sel(place)
    lines = page.lines("time")
    assert set(lines) == {"openmpi.default", "openmpi.binomial", "openmpi.scatter_allgather"}
    for label in lines:
        shown = times.sel(algorithm=label)
        assert lines[label]["y"] == pytest.approx(shown.sel(nodes=4).values, rel=1e-4)
        assert page.lines("bandwidth")[label]["y"] == pytest.approx(
            (shown["size"] / shown.sel(nodes=4)).values, rel=1e-4
        )
        assert page.lines("scaling")[label]["y"] == pytest.approx(shown.sel(size=2**20).values, rel=1e-4)
    assert "openmpi.default runs openmpi.han" in page.text("#rules")
    assert "gain over a plain run: 1.00" in page.hover("gain", 1 / 2, 1 / 4)
    assert "openmpi.scatter_allgather" not in page.text("#rules")  # It breaks on mixed datatypes.
    assert "openmpi.default runs openmpi." in page.text("#ranking")

    page.click("#lines-legend button")
    assert len(page.lines("time")) == 2
    page.choose(library="MPICH")
    assert set(page.lines("time")) == {"mpich.default", "mpich.binomial"}
    page.choose(library="any library")
    assert len(page.all("#ranking tbody tr")) == 6

    page.click("#tab-barrier")
    assert (page.all("#time")[0].is_displayed(), page.all("#scaling")[0].is_displayed()) == (False, True)
    page.click("#summary td button")
    assert page.text("[aria-selected=true]") == "allreduce"
    page.click("#summary .command button, #ranking .command button")
    assert page.driver.execute_script("return getSelection().toString()").startswith("collsweep ")
    page.click("#provenance summary")
    assert "accuracy: exact" in page.text("#provenance pre")
    assert awkward.tree.attrs["core_fingerprint"] in page.text("#provenance")


def test_a_cell_gives_its_values_and_its_commands_work(page, awkward, workdir, capsys):
    page.open(awkward)
    page.choose(platform=PLATFORM)
    cell = awkward.collectives["allreduce"]["time"].sel(platform=PLATFORM, ranks_per_node=1, nodes=4, size=2**20)
    ring = format_time(cell.sel(algorithm="openmpi.ring").item())
    popped = page.hover("decision", 5 / 6, 1 / 4)
    assert "1MiB on 4 nodes" in popped
    assert ring.replace("us", " \N{MICRO SIGN}s").replace("ms", " ms") in popped
    ActionChains(page.driver).click().perform()
    page.wait(lambda: page.text("#ranking h3") == "Ranking at 1MiB on 4 nodes")

    assert main(shlex.split(page.text("#ranking pre"))[1:]) == 0
    assert main(shlex.split(page.text("#summary pre div").splitlines()[0])[1:]) == 0
    assert ring in capsys.readouterr().out
    assert (workdir / "rules.txt").is_file()


def test_names_stay_text(page, awkward):
    page.open(awkward)
    assert NAME in page.driver.title
    assert NAME in page.text("h1")
    page.choose(platform=PLATFORM)
    page.click("#tab-alltoall")
    assert f"table.{TABLE}" in page.text("#lines-legend")
    for at in range(len(page.all("#lines-legend button"))):
        if TABLE not in page.text(selector := f"#lines-legend button:nth-child({at + 1})"):
            page.click(selector)
    page.driver.execute_script("Plotly.Fx.hover('time', [{curveNumber: 0, pointNumber: 1}])")
    assert f"table.{TABLE}" in page.wait(lambda: page.text("#time .hovertext"))
    page.click("#tab-workloads")
    assert page.text("#replays .ytick") == WORKLOAD
    assert page.text("#replays-table tbody td:first-child") == f"{WORKLOAD}\n{WORKLOAD}"
    assert page.all("img, a, b, i, h1 h1") == []


def test_cells_without_a_time_and_no_default(page, awkward):
    seconds = {
        "openmpi.ring": [[3e-6, Status.PENDING, Status.PENDING]],
        "openmpi.recursive_doubling": [[Status.FAILED, 5e-6, Status.NOT_APPLICABLE]],
    }
    nothing = made_up({"openmpi.binomial": Status.PENDING}, collective="bcast")
    elsewhere = made_up({"openmpi.pairwise": 1e-6}, collective="alltoall", platforms=["q"])
    page.open(result_of(awkward, made_up(seconds, sizes=[0, 64, 128]), nothing, elsewhere))
    assert "3 cells pending" in page.text("#warnings")
    assert "1 cell failed, so no algorithm wins there: =<b>it broke" in page.text("#warnings")
    assert "Sweep openmpi.default too" in page.text("#summary")
    assert not page.all("#gain-card")[0].is_displayed()
    assert "no valid time" in page.hover("decision", 5 / 6, 1 / 2)
    page.choose(size="0B")
    assert "failed: =<b>it broke" in page.text("#ranking")
    page.click("#tab-bcast")
    assert page.text("#decision-legend") == ""
    page.click("#tab-alltoall")
    assert "Nothing of this was swept here" in page.text("#nothing")


def test_an_unsure_time_is_shown_and_does_not_win(page, awkward):
    group = made_up({"openmpi.ring": 1e-6, "openmpi.recursive_doubling": 5e-6})
    group["status"] = group["status"].where(group["algorithm"] != "openmpi.ring", Status.UNSURE)
    page.open(result_of(awkward, group))
    assert "1 cell unsure" in page.text("#warnings")
    assert "1 \N{MICRO SIGN}s (unsure)" in page.text("#ranking")
    hover = page.hover("decision", 1 / 2, 1 / 2)
    assert "fastest: openmpi.recursive_doubling" in hover
    assert "1 algorithm unsure" in hover


def test_workloads_alone(page, awkward):
    page.open(Result(awkward.path, awkward.tree.drop_nodes(list(awkward.collectives))))
    times = awkward.workloads["time"].sel(platform="fat-tree").squeeze()
    assert [trace["x"][0] for trace in page.traces("replays")] == pytest.approx((times / times.min()).values, rel=1e-4)
    assert not page.all("#summary")[0].is_displayed()


def test_a_large_sweep_stays_small_and_draws_only_what_is_chosen(page, awkward):
    nodes, sizes = range(2, 12), [2**power for power in range(3, 23)]
    noise = np.random.default_rng(0).uniform(1, 1.02, (25, 10, 20))
    seconds = {f"user.a{at}": noise[at] * (1e-6 * 1.2**at + np.array(sizes) * 1e-9 / 1.2**at) for at in range(25)}
    group = made_up(seconds, nodes, sizes, platforms=[f"p{at}" for at in range(20)])
    assert group["time"].size == 100_000
    path = page.open(result_of(awkward, group))
    assert path.stat().st_size < 8e6
    page.choose(platform="p19")
    assert len(page.all(".js-plotly-plot")) == 5
    assert page.driver.execute_script("return document.querySelectorAll('*').length") < 5000


def test_the_doubt_of_a_fitted_platform_is_shown(page, awkward):
    group = made_up({"openmpi.default": [[1.2, 3]], "openmpi.basic_linear": 1}, sizes=(8, 64))
    page.open(result := result_of(awkward, group))
    assert not page.text("#doubt")
    measured = {"nodes": 4, "ranks_per_node": 1, "sizes": 8, "small": {"error": "30%", "calls": 1000}}
    result.tree.attrs["fits"] = json.dumps({"p": {"allreduce": {"one_rank_per_node": measured}}})
    page.open(Result(result.path, result.tree))
    assert page.text("#doubt tbody").splitlines() == ["4 8B 30% 30% \N{EN DASH}", "4 64B 39% 39% sizes"]
    assert "For that doubt, 1 point keeps the default" in page.text("#summary")


def test_designs_are_ranked_and_any_dimension_is_an_axis(page, workdir):
    Path("calls.csv").write_text("collective,ranks,nodes,size,calls,seconds\nallreduce,6,6,1MiB,10,0.1\n")
    platforms = ["fat-tree", {"name": PLATFORM, "defaults": ["torus"]}]
    tree = sweep(platforms=platforms, algorithms="openmpi.*", settings={"latency": ["2us", "300ns"]})
    page.driver.get(sweeper.report(tree, profile="calls.csv", audit=False).absolute().as_uri())

    def pick(menu, text):
        Select(page.all(f"#{menu}")[0]).select_by_visible_text(text)

    page.choose(nodes="4", size="64KiB")
    pick("explorer-controls-lines", "platform")
    cells = tree["allreduce"].to_dataset().sel(nodes=4, size=65536, platform="fat-tree").sortby("latency")
    line = page.traces("explorer")[0]
    assert line["x"] == [3e-7, 2e-6]
    assert line["y"] == pytest.approx(
        cells["time"].where(cells["status"] == 1).min("algorithm").values.ravel(), rel=1e-4
    )
    assert page.text("#explorer .xtick") == "300 ns\n2 us"

    page.click("#tab-compare")
    for ranking, asked in (("calls", {"profile": "calls.csv"}), ("swept calls", {})):
        pick("choose-ranking", f"{ranking}, Open MPI")
        frame = sweeper.compare(tree, **asked).to_dataframe()
        shown = [cell.get_attribute("textContent") for cell in page.all("#designs td:nth-child(2)")]
        assert shown == frame["platform"].tolist()
        tuned, plain = page.traces("design-lines")[:2]
        own = frame[frame["platform"] == "fat-tree"].sort_values("latency")
        assert tuned["y"] + plain["y"] == pytest.approx([*own["seconds"], *own["default_seconds"]], rel=1e-4)
    assert "By latency" in page.text("#settings")
