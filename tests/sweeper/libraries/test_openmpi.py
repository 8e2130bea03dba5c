"""Open MPI's rules files, trap by trap."""

import json
import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sweeper
from simcore import InputError
from simcore.labels import Label
from sweeper.libraries.openmpi import algorithms, writer
from sweeper.libraries.openmpi.writer import classic, json_rules
from sweeper.libraries.registry import LIBRARIES
from sweeper.libraries.table_file import parse_table
from sweeper.reporting import usage
from tests.needs import DATA
from tests.sweeper.helpers import only_reason, sweep
from tests.sweeper.libraries.helpers import command, exported, picks, rule, table

OLD, NEW = (4, 1), (6, 0)
RULES = "1\n2\n2\n0 1\n0 0 0 0\n4 2\n0 3 0 0\n4096 4 0 0\n"


def numbers(text):
    return " ".join(re.sub("#.*", "", text).split())


def read(text):
    return parse_table(text.encode(), "rules")


def test_a_file_opens_and_closes_with_the_default_and_ascends():
    rules = [
        rule("ring", min_ranks=8, max_ranks=8, min_size=4096, max_size=8191),
        rule("recursive_doubling", min_ranks=4, max_ranks=8, min_size=8, max_size=4095),
    ]
    assert numbers(classic(table(allreduce=rules), OLD)) == numbers("""1 2 4
        0 1  0 0 0 0
        4 3  0 0 0 0  8 3 0 0  4096 0 0 0
        8 4  0 0 0 0  8 3 0 0  4096 4 0 0  8192 0 0 0
        9 1  0 0 0 0""")


def test_a_table_without_rules_gives_a_file_without_collectives():
    assert numbers(classic(table(allreduce=[]), OLD)) == "0"


@pytest.mark.parametrize(
    ("collective", "number", "threshold"),
    [
        ("allreduce", 2, 100),
        ("bcast", 7, 100),
        ("reduce", 11, 100),
        ("allgatherv", 1, 100),
        ("allgather", 0, 600),
        ("alltoall", 3, 600),
        ("reduce_scatter", 12, 600),
        ("reduce_scatter_block", 13, 600),
    ],
)
def test_each_collective_has_its_own_meaning_of_size(collective, number, threshold):
    ruled = table(**{collective: [rule(algorithms.names(collective)[3], min_ranks=6, max_ranks=6, min_size=100)]})
    assert numbers(classic(ruled, OLD)) == f"1 {number} 3 0 1 0 0 0 0 6 2 0 0 0 0 {threshold} 3 0 0 7 1 0 0 0 0"
    assert json.loads(json_rules(ruled, NEW))["collectives"][collective][0]["rules"][0]["msg_size_min"] == threshold


def test_a_threshold_times_the_rank_count_is_exact_at_every_count():
    ruled = table(alltoall=[rule("pairwise", min_ranks=6, max_ranks=2000, min_size=100, max_size=200)])
    exact = read(classic(ruled, OLD))
    for ranks in (6, 7, 23, 1023, 1999, 2000):
        assert picks(exact, "alltoall", ranks, [99, 100, 200, 201]) == ["default", "pairwise", "pairwise", "default"]


@pytest.mark.parametrize("collective", ["gather", "scatter", "scan", "exscan", "alltoallv", "barrier"])
def test_rules_cannot_depend_on_a_size_that_is_unsafe_or_not_counted(collective):
    with pytest.raises(InputError, match="cannot depend on the size"):
        classic(table(**{collective: [rule(algorithms.names(collective)[2], min_size=64)]}), OLD)


def test_a_users_size_dependent_scatter_is_warned_of():
    (warning,) = usage.warnings(read("1 15 1 0 2\n0 3 0 0\n4096 1 0 0"))
    assert "a choice by size in scatter would break" in warning


def test_a_scan_counts_the_type_and_the_ranks_but_not_the_count():
    ruled = read("1 14 1 0 2\n0 1 0 0\n64 2 0 0")
    assert picks(ruled, "scan", 7, [1 << 20]) + picks(ruled, "scan", 8, [8]) == ["linear", "recursive_doubling"]


def test_the_portable_form_has_four_plain_columns_and_no_header():
    text = classic(table(reduce=[rule("chain(segment=4096,fanout=2)")]), OLD)
    assert numbers(text) == "1 11 1 0 1 0 2 2 4096"


def test_requests_need_a_fifth_column_under_a_header_on_the_very_first_line():
    ruled = table(alltoall=[rule("linear_sync(requests=8)")])
    text = classic(ruled, (5, 0, 7))
    assert text.startswith("rule-file-version-2\n")
    assert numbers(text).endswith("0 4 0 0 8")
    assert picks(read(text), "alltoall", sizes=[8]) == ["linear_sync(requests=8)"]
    with pytest.raises(InputError, match=r"only from Open MPI 4\.1\.8 and 5\.0\.7"):
        classic(ruled, (5, 0, 6))


def test_a_chain_has_its_fanout_and_bruck_a_radix():
    assert numbers(classic(table(bcast=[rule("chain")]), OLD)).endswith("0 2 4 0")
    bruck = table(allgather=[rule("bruck")])
    assert numbers(classic(bruck, OLD)).endswith("0 2 2 0")
    (block,) = json.loads(json_rules(bruck, NEW))["collectives"]["allgather"]
    assert block["rules"] == [{"msg_size_min": 0, "alg": "bruck-k-fanout", "faninout": 2}]


def test_the_knomial_radix_is_a_flag_of_the_job():
    ruled = table(bcast=[rule("knomial(radix=8)")])
    assert "--mca coll_tuned_bcast_algorithm_knomial_radix 8" in exported(ruled).launch
    for form in ("openmpi", "openmpi-json"):
        assert picks(read(exported(ruled, form).text), "bcast", sizes=[8]) == ["knomial(radix=8)"]
        with pytest.raises(InputError, match="a job has one such value"):
            exported(table(bcast=[rule("knomial(radix=8)", max_size=8), rule("knomial")]), form)


def test_a_parameter_of_the_job_is_the_sites_unless_a_rule_asks_for_another_value():
    usual, other = (exported(table(scatter=[rule(label)])) for label in ("linear_nb", "linear_nb(requests=8)"))
    assert "max_requests" not in usual.command
    assert not usual.notes
    assert "--mca coll_tuned_scatter_algorithm_max_requests 8" in other.launch
    assert "also changes calls without a rule" in other.notes[0]


TUNED_FLAGS = "--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_dynamic_rules_filename '{0}' "
HAN_FLAGS = "--mca coll_han_use_dynamic_file_rules 1 --mca coll_han_dynamic_rules_filename '{0}'.han "


@pytest.mark.parametrize(
    ("rules", "flags"),
    [
        ("bcast: [default]", ""),
        ("alltoall: [pairwise]", TUNED_FLAGS),
        ("bcast: [han_simple]", HAN_FLAGS),
        ("bcast: [chain]", TUNED_FLAGS + HAN_FLAGS),
    ],
)
def test_only_a_component_with_rules_gets_flags(tmp_path, rules, flags):
    (tmp_path / "mine.yaml").write_text(f"{{library: openmpi, assumes: uniform-types, collectives: {{{rules}}}}}")
    out = tmp_path / "my rules.txt"
    assert sweeper.select(tmp_path / "mine.yaml").export(out).command == f"mpirun {flags.format(out)}./app"


@pytest.mark.parametrize(
    ("made_for", "options"),
    [
        ({}, ""),
        ({"ranks_per_node": 4}, "--map-by ppr:4:node "),
        ({"ranks_per_node": [4], "placement": "cyclic"}, "--map-by ppr:4:node --rank-by node "),
        ({"ranks_per_node": 1, "placement": "random:3"}, "--map-by ppr:1:node "),
        ({"ranks_per_node": [8, 2], "placement": ["cyclic", "block"]}, "--map-by ppr:8:node "),
        ({"ranks_per_node": "4; true"}, ""),
    ],
)
def test_the_launch_line_fixes_the_layout_of_the_table(made_for, options):
    launch = exported(replace(table(bcast=[rule("chain")]), made_for=made_for)).command
    assert launch.startswith(f"mpirun {options}--mca ")


def test_han_hands_over_the_calls_that_have_a_rule_and_no_others():
    chosen = table(
        allreduce=[rule("rabenseifner", min_ranks=12, max_ranks=12, min_size=64, max_size=99), rule("default")],
        bcast=[rule("chain", max_size=7), rule("pipeline", max_size=15), rule("han_simple", min_size=32)],
        allgather=[rule("ring", min_ranks=4, max_ranks=900, min_size=8, max_size=99)],
        alltoall=[rule("pairwise")],
    )
    before_6 = """allreduce 1 2 3  1 0  12 3 0 han 64 tuned 100 han  13 0
        bcast 1 2 1  1 3 0 tuned 16 han 32 han @simple
        allgather 1 2 3  1 0  4 3 0 han 8 tuned 100 han  901 0"""
    assert numbers(writer.han_file(chosen, (5, 0))[".han"]) == numbers(f"3 {before_6}")
    assert numbers(writer.han_file(chosen, NEW)[".han"]) == numbers(f"4 {before_6} alltoall 1 2 1 1 1 0 tuned")
    assert writer.han_file(table(alltoall=[rule("pairwise")]), OLD) == {}
    assert picks(read(classic(chosen, OLD)), "bcast", sizes=[15, 32]) == ["pipeline", "default"]


def test_an_allgather_in_place_meets_a_rule_for_just_size_0():
    rules = [rule("ring", min_ranks=4, max_ranks=4, max_size=0), rule("bruck", min_size=64)]
    given = replace(table(allgather=rules), assumes=frozenset({"uniform-types"}))
    written = parse_table(exported(given, version=(5, 0)).text.encode(), "rules.txt")
    assert [written.label("allgather", ranks, 0).stem for ranks in (3, 4, 5)] == ["default", "ring", "default"]
    assert [written.label("allgather", 4, size).stem for size in (1, 63, 64)] == ["default", "default", "bruck"]


def test_an_allgather_in_place_meets_no_rule_for_some_sizes_as_tuned_does_not_see_its_size():
    small, every = (
        read(classic(table(allgather=[rule("ring", max_ranks=8, **to)]), OLD)) for to in ({"max_size": 9}, {})
    )
    assert picks(small, "allgather", sizes=[0, 1, 9, 10]) == ["default", "ring", "ring", "default"]
    assert picks(every, "allgather", sizes=[0]) == ["ring"]


def test_only_a_release_with_han_can_name_its_algorithm():
    simple = replace(table(allreduce=[rule("han_simple")]), assumes=frozenset({"commutative"}))
    assert exported(simple).text.startswith("# Written by collsweep for Open MPI 4.1 and 5.0.")
    assert exported(simple, version=(5, 0)).text.startswith("# Written by collsweep for Open MPI 5.0.")
    with pytest.raises(InputError, match=r"han is off before Open MPI 5\.0"):
        exported(simple, version=OLD)
    assert "wherever no rule applies" in algorithms.lacks("bcast", Label("openmpi.han"), (5, 0))
    assert "whole job" in algorithms.lacks("bcast", Label("openmpi.han(segment=8)"), (5, 0))


@pytest.mark.usefixtures("workdir")
def test_hans_file_lies_beside_the_rules_or_is_written_by_a_printed_command():
    Path("mine.yaml").write_text("collectives: {bcast: [openmpi.chain]}")
    launch = command("select mine.yaml --format openmpi --out a.txt").said
    assert (
        f"--mca coll_han_use_dynamic_file_rules 1 --mca coll_han_dynamic_rules_filename {Path.cwd()}/a.txt.han"
        in launch
    )
    *_, echo, launch = command("select mine.yaml --format openmpi").err.splitlines()
    subprocess.run(echo, shell=True, check=True)
    assert Path("rules.txt.han").read_text().split() == Path("a.txt.han").read_text().split()
    assert "$PWD/rules.txt.han" in shlex.split(launch)


@pytest.mark.parametrize(
    ("write", "version", "rules", "message"),
    [
        (classic, OLD, {"allgather": [rule("sparbit")]}, "needs Open MPI 5.0"),
        (classic, OLD, {"barrier": [rule("two_proc", max_ranks=3)]}, "aborts on more than 2 ranks"),
        (classic, OLD, {"allreduce": [rule("mpich.ring")]}, "cannot name it"),
        (classic, OLD, {"bcast": [rule("pipeline(segment=2GiB)")]}, "32 bits"),
        (classic, NEW, {}, "export with `format='openmpi-json'`"),
        (json_rules, (5, 0), {}, "drops a JSON file"),
    ],
)
def test_a_file_that_would_be_dropped_or_abort_is_not_written(write, version, rules, message):
    with pytest.raises(InputError, match=message):
        write(table(**rules), version)


def test_the_json_form():
    ruled = table(allreduce=[rule("segmented_ring(segment=65536)", min_ranks=4, max_ranks=64, min_size=4096)])
    document = json.loads(json_rules(ruled, NEW))
    assert (document["rule_file_version"], document["module"]) == (3, "tuned")
    rules = [{"msg_size_min": 4096, "alg": "segmented_ring", "seg_size": 65536}]
    assert document["collectives"] == {"allreduce": [{"comm_size_min": 4, "comm_size_max": 64, "rules": rules}]}


def test_keys_are_inclusive_lower_bounds_without_an_upper_end():
    assert picks(read(RULES), ranks=3, sizes=[4096]) == ["default"]
    assert picks(read(RULES), ranks=4, sizes=[4095, 4096]) == ["recursive_doubling", "ring"]
    assert picks(read(RULES), ranks=4096, sizes=[1 << 40]) == ["ring"]


def test_a_communicator_below_the_first_block_uses_it():
    assert picks(read("1 2 1\n64 1\n0 4 0 0"), ranks=2, sizes=[8]) == ["ring"]


def test_a_rule_out_of_order_is_hidden_by_the_larger_key_before_it():
    ruled = read("1 2 1\n0 3\n0 3 0 0\n4096 4 0 0\n1024 6 0 0")
    assert picks(ruled, sizes=[1024, 4095, 4096]) == ["recursive_doubling", "recursive_doubling", "rabenseifner"]


@pytest.mark.parametrize(
    "text",
    [
        RULES.replace("4096", "010000"),
        RULES.replace("4096", "0x1000"),
        RULES.replace("\n", " # 7 words\r\n\r\n"),
        "\ufeff" + RULES.replace(" ", "\t").rstrip(),
        RULES.replace("\n", " "),
        RULES.replace(" ", "\n"),
        RULES.replace("0 3 0 0", "0 3 0 0 basic # not han @simple"),
        RULES.replace("4 2", "4 ranks, 2 rules"),
        "rule-file-version-2\n" + RULES.replace("4 0 0", "4 0 0 0"),
    ],
)
def test_a_classic_file_as_people_write_it(text):
    assert read(text) == read(RULES)


def test_a_rest_that_the_counts_leave_out_is_ignored_with_a_warning(caplog):
    assert read(RULES + "8192 6 0 0\n") == read(RULES)
    assert "line 8: the counts end here" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RULES[:-6], "ends where a rule's algorithm should follow, so Open MPI would drop"),
        (RULES.replace("0 3 0 0", "8 3 0 0"), "line 7: a block's first rule has size 8"),
        ("# Ours\nrule-file-version-2\n" + RULES, "line 2: .* must be the very first line"),
        (RULES.replace("3 0 0", "3 0 0 0"), "line 7: a rule has 4 columns"),
        (RULES.replace("4096", "4k"), "line 8: .* '4k', which Open MPI would misread"),
        (RULES.replace("4096 4", "4096 9"), "line 8: allreduce has no algorithm 9"),
        ("1 10 1 0 1\n0 1 0 0", "gatherv has no algorithm 1"),
        ((DATA / "rules" / "count-too-high.txt").read_text(), "line 5 promises 3 rules, and 2 follow"),
        (RULES.replace("4 2", "4 3"), "line 6 promises 3 rules, and 2 follow, so Open MPI would drop"),
        (RULES.replace("0 1\n", "0 2\n"), "line 4 promises 2 rules, and 1 follows"),
        (RULES.replace("0 0 0 0\n", "0 0 0 0\n64 1 0 0\n"), "line 4 promises 1 rule, and more follow"),
        (RULES.replace("2\n2\n", "2\n3\n"), "line 3 promises 3 blocks, and 2 follow"),
        ("2" + RULES[1:], "line 1 promises 2 collectives, and 1 follows"),
        ("1 17 0", "17 is no collective's id"),
        ('{"module": "tuned", "collectives": {"alreduce": []}}', "unknown collective 'alreduce'"),
        ('{"module": "tuned", "collectives": {"bcast": [{"rules": [{"alg": "ring"}]}]}}', "unknown algorithm 'ring'"),
    ],
)
def test_a_mistake_that_open_mpi_would_pass_over_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_in_json_only_the_first_block_that_matches_is_used():
    first = {"comm_size_max": 8, "comm_rank_distribution": "single-node", "rules": [{"msg_size_max": 9, "alg": 4}]}
    blocks = [first, {"rules": [{"alg": "rabenseifner"}]}]
    ruled = read(json.dumps({"rule_file_version": 3, "collectives": {"allreduce": blocks}}))
    calls = [(8, 9, 1), (8, 10, 1), (9, 9, 1), (8, 9, 2)]
    assert [ruled.lookup("allreduce", ranks, size, nodes=nodes).algorithm for ranks, size, nodes in calls] == [
        f"openmpi.{name}" for name in ("ring", "default", "rabenseifner", "rabenseifner")
    ]


def test_json_may_have_trailing_commas_as_in_open_mpi():
    text = (DATA / "rules" / "trailing-comma.json").read_text()
    assert picks(read(text), "bcast", 8, [4095, 4096]) == ["binomial", "scatter_allgather"]
    assert read(text.replace("]}\n", "],} ,\n").replace('"module"', '"comment": "a\\",]", "module"')) == read(text)


def test_a_key_that_open_mpi_ignores_is_named_and_ignored(caplog):
    text = (DATA / "rules" / "segsize.json").read_text()
    assert picks(read(text), "bcast", sizes=[8]) == ["pipeline"]
    assert "Open MPI ignores the key 'segsize', and so does collsweep; did you mean 'seg_size'?" in caplog.text
    assert picks(read(text.replace("segsize", "seg_size")), "bcast", sizes=[8]) == ["pipeline(segment=32768)"]
    read(text.replace('"rules"', '"comm_size": 8, "rules"'))
    assert "ignores the key 'comm_size'" in caplog.text


@pytest.mark.usefixtures("workdir")
def test_a_rule_without_a_model_is_shown_looked_up_and_converted_but_not_simulated():
    file = DATA / "rules" / "6x-algorithm.json"
    assert "0B..<256B openmpi.allgather_reduce" in command(f"select {file}").said
    assert ": openmpi.allgather_reduce" in command(f"select {file} --lookup allreduce --ranks 4 --size 8").said
    assert picks(read(command(f"select {file} --format openmpi-json").out), sizes=[8]) == ["allgather_reduce"]
    group = sweep(algorithms=[str(file)], nodes=[4])["allreduce"]
    assert group["time"].notnull().values.ravel().tolist() == [False, True]
    assert "no model of allreduce openmpi.allgather_reduce" in only_reason(group)


ENDS = st.lists(st.integers(2, 16), min_size=2, max_size=2).map(sorted)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["allreduce", "allgather", "bcast", "reduce_scatter"]),
    st.lists(st.tuples(st.integers(0, 4), ENDS, ENDS), max_size=5),
)
def test_both_forms_read_back_with_the_tables_choices(collective, drawn):
    keys = ("min_ranks", "max_ranks", "min_size", "max_size")
    rules = [
        rule(algorithms.names(collective)[number], **dict(zip(keys, [*ranks, *sizes], strict=True)))
        for number, ranks, sizes in drawn
    ]
    ruled = table(**{collective: rules})
    converted = json_rules(read(classic(ruled, OLD)), NEW)
    for back in map(read, (classic(ruled, OLD), json_rules(ruled, NEW), converted)):
        for ranks in range(2, 18):
            assert picks(back, collective, ranks, range(18)) == picks(ruled, collective, ranks, range(18))


def test_forcing_an_algorithm_without_a_model_says_so():
    with pytest.raises(InputError, match=r"no model of reduce openmpi\.knomial"):
        LIBRARIES["openmpi"].forcing("reduce", algorithms.names("reduce")[8])


def test_only_allgather_has_the_json_name_bruck_k_fanout():
    def read(collective):
        document = {"module": "tuned", "collectives": {collective: [{"rules": [{"alg": "bruck-k-fanout"}]}]}}
        return parse_table(json.dumps(document).encode(), "rules.json")

    assert read("allgather").label("allgather", 4, 8) == "openmpi.bruck"
    with pytest.raises(InputError, match="unknown algorithm 'bruck-k-fanout'"):
        read("barrier")
