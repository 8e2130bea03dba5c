"""Our own form of a table."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simcore import InputError
from sweeper.libraries.table_file import MAX_RULES, parse_table
from tests.sweeper.libraries.helpers import exported, picks, rule, table

CLEAN = """collectives:
  allreduce:
    - {min_ranks: 4, max_size: 4KiB, algorithm: openmpi.recursive_doubling}
    - {algorithm: "openmpi.segmented_ring(segment=8192)"}
"""
CLASSIC = "1\n2\n2\n0 1\n0 0 0 0\n4 2\n0 3 0 0\n4096 4 0 0\n"
JSON = '{"rule_file_version": 3, "collectives": {"bcast": [{"rules": [{"msg_size_min": 8, "alg": "chain"}]}]}}'


def parsed(text, name="table.yaml"):
    return parse_table(text.encode(), name)


def test_the_first_rule_that_matches_decides():
    assert picks(parsed(CLEAN), sizes=[4096, 4097]) == ["recursive_doubling", "segmented_ring(segment=8192)"]
    assert picks(parsed(CLEAN), ranks=3, sizes=[8]) == ["segmented_ring(segment=8192)"]
    assert picks(parsed(CLEAN), "bcast", sizes=[8]) == ["default"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# Our cluster\n\n" + CLEAN.rstrip(),
        CLEAN.replace("allreduce", "MPI_Allreduce").replace("min_ranks", "Min_Ranks"),
        "library: openmpi\n" + CLEAN.replace("openmpi.", ""),
        CLEAN.replace("8192", "8KiB").replace("4KiB", "4096"),
    ],
)
def test_a_table_as_people_type_it(text):
    assert parsed(text) == parsed(CLEAN)


def test_json_reads_back_the_same():
    text = exported(parsed(CLEAN), "json").text
    assert json.loads(text)["version"] == 1
    assert parsed(text, "table.json") == parsed(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("version: 2\n" + CLEAN, "format version 2"),
        (CLEAN.replace("allreduce", "alreduce"), "did you mean 'allreduce'"),
        (CLEAN.replace("max_size", "maxsize"), "rule 1: unknown key 'maxsize'"),
        (CLEAN.replace("recursive_doubling", "recursive"), "no algorithm 'openmpi.recursive'"),
        (CLEAN.replace("segment=", "fanout="), "no parameter 'fanout'"),
        (CLEAN.replace("min_ranks: 4", "min_ranks: 4, max_ranks: 2"), "never fires"),
        (CLEAN.replace("openmpi.recursive", "mpich.recursive"), "mix mpich and openmpi"),
        ('{"collective=bcast": {}}', "selection tree of MPICH"),
        ('{"version": 1, "tables": []}', "several tables"),
        ('{"collectives": {}, "collectives": {}}', "set twice"),
        pytest.param('{"a":' * 100_000, "nested past the limit", id="deep"),
    ],
)
def test_a_mistake_is_named_with_its_file(text, message):
    with pytest.raises(InputError, match=rf"^mine.*{message}"):
        parsed(text, "mine")


def test_too_many_rules_are_refused():
    blocks = [{"comm_size_min": ranks, "rules": [{"alg": 1}]} for ranks in range(MAX_RULES + 1)]
    ours = {"collectives": {"bcast": ["openmpi.chain"] * (MAX_RULES + 1)}}
    for document in (ours, {"module": "tuned", "collectives": {"bcast": blocks}}):
        with pytest.raises(InputError, match="limit of 5,000 rules"):
            parsed(json.dumps(document), "mine.json")


def test_a_table_stores_that_it_is_for_shared_nodes_only():
    text = "{library: %s, shared_nodes_only: true, collectives: {reduce: [binomial]}}"
    assert parsed(exported(parsed(text % "mpich"), "json").text, "mine.json").shared_nodes_only
    with pytest.raises(InputError, match="shared_nodes_only: the files of Open MPI cannot"):
        parsed(text % "openmpi")


def test_a_rule_for_shared_nodes_keeps_the_whole_table_off_other_communicators():
    loaded = table("mpich", bcast=[rule("smp")], reduce=[rule("binomial")])
    assert loaded.lookup("reduce", 8, 64, nodes=2).algorithm == "mpich.binomial"
    assert loaded.lookup("reduce", 8, 64, nodes=8) is None


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([CLEAN, CLASSIC, JSON]),
    st.integers(0, 200),
    st.integers(0, 12),
    st.sampled_from(["", "9", "-1", "[]", "{}", "null", '"', "\n", "1e99", "0x", "é", "\0", ":", "9" * 5000, "٣"]),
)
def test_a_damaged_file_gives_a_table_or_one_clear_error(text, at, length, patch):
    at %= len(text)
    try:
        assert parsed(text[:at] + patch + text[at + length :], "mine").library in ("openmpi", "simgrid")
    except InputError as error:
        assert str(error).startswith("mine")


def test_an_empty_library_is_left_to_the_rules():
    assert parse_table(b"library:\ncollectives: {bcast: [mpich.binomial]}", "table.yaml").library == "mpich"


def test_a_json_file_with_a_comment_is_blamed_as_json():
    with pytest.raises(InputError, match="line 1: not valid JSON"):
        parse_table(b'// ours\n{"collectives": {}}', "table.json")
