"""Who wins, and in which colour."""

import itertools

import numpy as np
import pytest

from simcore.status import Status
from sweeper.reporting.panels import DecisionMap, libraries_among, panels_of
from sweeper.reporting.styles import GREYS, PALETTE, place_text, styles_of
from sweeper.results.winners import NOBODY
from tests.sweeper.reporting.results import made_up

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
    "tritanopia": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
}


def decision_map(group, library="openmpi"):
    (panel,) = panels_of(group.attrs["collective"], group)
    return DecisionMap(panel, library)


def winners(decisions):
    return [[None if at == NOBODY else decisions.panel.labels[at] for at in row] for row in decisions.winner]


def test_winner_and_gain_by_node_count_and_size():
    seconds = {
        "openmpi.default": [[4, 6], [9, Status.FAILED]],
        "openmpi.ring": [[2, 7], [Status.INVALID, Status.PRUNED]],
        "openmpi.rabenseifner": [[3, 8], [3, Status.PENDING]],
        "mpich.default": 1,
        "table.mine": 0.5,
    }
    group = made_up(seconds, nodes=[4, 8], sizes=[1024, 2048])
    decisions = decision_map(group)
    assert winners(decisions) == [["openmpi.ring", "openmpi.default"], ["openmpi.rabenseifner", None]]
    np.testing.assert_allclose(decisions.gain, [[2, 1], [3, np.nan]])
    assert decisions.highlight == (1, 0)
    assert winners(decision_map(group, "any")) == [["mpich.default"] * 2, ["mpich.default", None]]


@pytest.mark.parametrize("gap", [Status.PENDING, Status.FAILED])
def test_an_incomplete_comparison_has_no_winner_and_no_gain(gap):
    seconds = {"openmpi.default": 6, "openmpi.ring": [[2, gap]], "openmpi.rabenseifner": 3}
    decisions = decision_map(made_up(seconds, sizes=[1024, 2048]))
    assert winners(decisions) == [["openmpi.ring", None]]
    np.testing.assert_allclose(decisions.gain, [[3, np.nan]])


def test_no_gain_is_claimed_for_taking_no_time():
    decisions = decision_map(made_up({"openmpi.default": [[0.0, 2]], "user.a": 0.0}, sizes=[0, 8]), "any")
    np.testing.assert_equal(decisions.gain, [[1, np.nan]])


def test_an_invalid_time_cannot_win():
    group = made_up({"openmpi.ring": 1, "openmpi.rabenseifner": 2}).copy(deep=True)
    group["status"].loc[{"algorithm": "openmpi.ring"}] = Status.INVALID
    assert winners(decision_map(group)) == [["openmpi.rabenseifner"]]


def test_a_tie_goes_to_the_algorithm_that_really_ran():
    """With fewer elements than ranks, Open MPI's ring falls back to recursive doubling."""
    seconds = {"openmpi.default": 1, "openmpi.ring": 1, "openmpi.recursive_doubling": [[1, 2, 2]]}
    decisions = decision_map(made_up(seconds, sizes=[8, 4096, 8192]))
    assert winners(decisions) == [["openmpi.recursive_doubling", "openmpi.ring", "openmpi.ring"]]
    assert decisions.dispatched(0, 0) == {0: "openmpi.recursive_doubling", 1: "openmpi.recursive_doubling"}
    assert list(decisions.dispatched(0, 2)) == [0]


def test_what_no_grid_asked_for_is_left_out():
    seconds = {"openmpi.ring": [[1, Status.EXCLUDED], [Status.EXCLUDED] * 2], "openmpi.default": Status.EXCLUDED}
    panel = decision_map(made_up(seconds, nodes=[4, 8], sizes=[8, 16])).panel
    assert (panel.labels, panel.nodes, panel.sizes) == (["openmpi.ring"], [4], [8])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["openmpi.ring", "table.x"], ["openmpi"]),
        (["mpich.smp", "openmpi.ring"], ["openmpi", "mpich", "any"]),
        (["openmpi.ring", "user.mine"], ["openmpi", "any"]),
        (["table.x"], ["any"]),
    ],
)
def test_libraries(labels, expected):
    assert libraries_among([made_up(dict.fromkeys(labels, 1))]) == expected


def test_winners_of_one_map_differ_in_colour_however_many_win_elsewhere():
    labels = [f"{library}.a{at}" for library in ("simgrid", "user") for at in range(15)]
    np.random.default_rng(0).shuffle(labels)
    # Five maps, each with six winners of its own.
    seconds = {label: [np.where(np.arange(6) == at // 5, 1, 2)] for at, label in enumerate(labels)}
    group = made_up(seconds, sizes=range(6), platforms=list("abcde")).copy(deep=True)
    group["time"] += 5.0 * (np.arange(5)[:, None] != np.arange(30) % 5)[:, None, :, None, None]
    styles = styles_of([group])
    for panel in panels_of("allreduce", group):
        assert len({styles[panel.labels[at]].colour for at in DecisionMap(panel, "any").winners}) == 6


def test_rivals_never_look_alike_and_winners_get_colours_of_their_own():
    seconds = {f"openmpi.chain(segment={at + 1})": [np.where(np.arange(10) == at - 20, 1, 2)] for at in range(40)}
    styles = styles_of([made_up(seconds | {"openmpi.default": 3}, sizes=range(10))])
    assert len({style[:3] for style in styles.values()}) == len({style.code for style in styles.values()}) == 41
    assert {styles[label].colour for label in list(seconds)[20:30]} == set(PALETTE[:10])


@pytest.mark.parametrize("vision", VISIONS)
def test_colours_stay_apart(vision):
    """By at least 10 in CIELAB, where about 2.3 is just noticeable."""
    rgb = np.array([list(bytes.fromhex(colour[1:])) for colour in (*PALETTE, *GREYS)]) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    seen = np.clip(linear @ np.transpose(VISIONS[vision]), 0, 1)
    xyz = seen @ [[0.4124, 0.2126, 0.0193], [0.3576, 0.7152, 0.1192], [0.1805, 0.0722, 0.9505]] / [0.9505, 1, 1.089]
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    lab = np.transpose([116 * y - 16, 500 * (x - y), 200 * (y - z)])
    assert min(np.linalg.norm(one - other) for one, other in itertools.combinations(lab, 2)) > 10


def test_settings_are_shown_with_units():
    place = {"bandwidth": 12.5e9, "latency": 3e-7, "eager_threshold": 4096, "taper": 2.0, "placement": "cyclic"}
    assert place_text(place) == "bandwidth 12.5 GB/s, latency 300 ns, eager threshold 4 KiB, taper 2, placement cyclic"
