import re
from dataclasses import astuple

import pytest

from simcore.errors import InputError
from sweeper.inputs.measurements.benchmark_tables import Launch
from sweeper.inputs.measurements.files import read_files, read_measured
from sweeper.inputs.measurements.records import Sample, merged
from tests.needs import SHARED, needs_shared

LATENCY = """\
# OSU MPI Latency Test v5.6.2
# Size          Latency (us)
0                       1.00
8                       1.25
1024                    2.50
"""
SAMPLES = [Sample(0, 1e-6), Sample(8, 1.25e-6), Sample(1024, 2.5e-6)]
ALLREDUCE = """
# OSU MPI Allreduce Latency Test v7.0
# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
1024                   10.00              5.00             20.00        1000
2048                   15.00              6.00             25.00        1000
"""
IMB = """\
#    Intel(R) MPI Benchmarks 2019 Update 6, MPI-1 part
# Benchmarking PingPong
# #processes = 2
# ( 6 additional processes waiting in MPI_Barrier)
       #bytes #repetitions      t[usec]   Mbytes/sec
            0         1000         1.00         0.00
         1024         1000         2.50       409.60
# Benchmarking Sendrecv
# #processes = 2
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]   Mbytes/sec
         1024         1000         3.00         3.00         3.00       682.00
# Benchmarking Reduce_scatter
# #processes = 8
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
            0         1000         0.10         0.20         0.15
         1024         1000         5.00        20.00        10.00
      4194304 out-of-mem.; needed X=   1.001 GB; use flag "-mem X" or MAX_MEM_USAGE>=X (IMB_mem_info.h)
# Benchmarking Barrier
# #processes = 8
 #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
         1000         4.00         5.00         4.50
"""


def cells(found):
    return [(*astuple(row)[:5], round(row.seconds * 1e6, 6)) for row in found.collectives]


@pytest.mark.parametrize(
    "text",
    [
        LATENCY,
        LATENCY.replace("\n", "\r\n"),
        "\ufeff" + LATENCY.upper(),
        LATENCY.replace("Latency (us)", "Avg Latency(us)").replace("# Size", "# Datatype: MPI_CHAR.\n# Size"),
        LATENCY.partition("\n")[2],
        LATENCY.replace(".", ","),
        LATENCY.replace("(us)", "(us)  Std dev").replace("0\n", "0  0.1\n").replace("5\n", "5  0.1\n"),
        "".join(f"| {' | '.join(re.split('  +', line))} |\n" for line in LATENCY.splitlines()),
        "".join(f"[1,0]<stdout>:{line}" for line in LATENCY.splitlines(keepends=True)),
        "".join(f" 0: {line}" for line in LATENCY.splitlines(keepends=True)),
        "$ mpirun -n 2 osu_latency\n[0] MPI startup(): 0 1234 node-1 {0,1}\n" + LATENCY + "$ exit\n",
        LATENCY + "Caught signal 11\n 0 0x00000000000532f9 ucs_debug_print_backtrace()\n 1  libc.so.6\n2 4096\n",
        "".join(
            f"run {at}\n" + "\n".join([*LATENCY.split("\n")[:2], row, ""])
            for at, row in enumerate(LATENCY.split("\n")[2:5])
        ),
    ],
)
def test_pingpong_as_people_save_it(read, text):
    assert read(text).between_nodes == SAMPLES


@pytest.mark.parametrize(
    "form",
    [
        "2024-05-01T10:41:{n:02}.{n}Z {line}",
        "[May {n} 10:41:07] INFO node-{n} | {line}",
        "#12 {n}.345 {line}",
        "{n:6}\t{line}",
        "slurm-17.out:{n}:{line}",
        "&gt; {line}<br>",
        "\x1b[32m{line}\x1b[0m",
        '{{"log": "{line}\\n", "time": "10:41:{n}"}}',
    ],
)
def test_text_around_each_line_changes_nothing(read, caplog, form):
    text = f"# collsweep: nodes=1 ranks_per_node=2\n{LATENCY}\n# collsweep: ranks_per_node=4\n{IMB}"
    plain = read(text)
    said = caplog.text
    caplog.clear()
    assert read("\n".join(form.format(n=n, line=line) for n, line in enumerate(text.splitlines()))) == plain
    assert (len(plain), caplog.text) == (7, said)


@pytest.mark.parametrize(
    "pasted", [lambda text: re.sub(r"([#_\[\]()])", r"\\\1", text), lambda text: text.replace("# ", "")]
)
def test_markdown_that_is_escaped_or_rendered(read, pasted):
    text = IMB + ALLREDUCE
    assert read(pasted(text), nodes=2, ranks_per_node=4) == read(text, nodes=2, ranks_per_node=4)


@pytest.mark.parametrize("prefix", ["", "10:41:07 "])
@pytest.mark.parametrize(
    "line", ["took 2048 3.50", "2048 3.50 seconds", "7 2048 3.50", "# 2048 3.50", "20:48.5", "2,000 3.50", "2048 -3.50"]
)
def test_numbers_amid_other_words_are_no_row(read, prefix, line):
    assert read("".join(f"{prefix}{text}\n" for text in [*LATENCY.splitlines(), line])).between_nodes == SAMPLES


@pytest.mark.parametrize(
    ("table", "named", "cause"),
    [
        (LATENCY.replace("MPI", "MPI-SYCL"), "3 rows (OSU MPI-SYCL Latency Test, line 6)", "GPU buffers"),
        ("# Intel(R) MPI Benchmarks 2021.7, MPI-1 part (GPU)" + IMB[IMB.index("\n") :], "(PingPong, line 7", "GPU"),
        (LATENCY.replace("MPI", "MPI_Put"), "(OSU MPI_Put Latency Test, line 6)", "not one that the fit uses"),
        ("# Size  Avg Latency(us)\n8  9.00\n", "1 row (untitled, line 6)", "no title"),
        ("# OSU MPI Latency Test\n# Size  Latency (us)  Transmit Size\n8  9.00  4\n", "1 row", "derived datatypes"),
        ("# OSU MPI Allreduce Latency Test\n# Size  Avg Latency(us)\n", "0 rows (OSU MPI Allreduce", "no rows"),
    ],
)
def test_skipped_tables_are_named_and_counted(read, caplog, table, named, cause):
    found = read(LATENCY + table, nodes=2, ranks_per_node=4)
    assert (found.between_nodes, len(found)) == (SAMPLES, 3)
    assert named in caplog.text
    assert cause in caplog.text


@pytest.mark.parametrize(("receiver", "tables"), [("HOST (H)", 2), ("DEVICE (D)", 1)])
def test_a_build_for_gpus_says_where_its_buffers_are(read, receiver, tables):
    buffers = f"# Send Buffer on HOST (H) and Receive Buffer on {receiver}\n# Size"
    table = LATENCY.replace("MPI", "MPI-CUDA").replace("# Size", buffers)
    assert read(LATENCY + table).between_nodes == tables * SAMPLES


def test_reductions_of_characters_are_not_taken_for_numbers(read, caplog):
    tables = "".join(
        f"# Datatype: MPI_{name}.\n# Size  Avg Latency(us)\n1024  {time}\n"
        for name, time in (("CHAR", "70.00"), ("FLOAT", "10.00"))
    )
    found = read(f"# OSU MPI Allreduce Latency Test v7.4\n{tables}", nodes=4)
    assert cells(found) == [("allreduce", "openmpi.default", 4, 1, 1024, 10)]
    assert "reduces MPI_CHAR" in caplog.text
    imb = IMB.replace("# Benchmarking PingPong", "# MPI_Datatype for reductions : MPI_CHAR\n# Benchmarking PingPong")
    assert [row.collective for row in read(imb, ranks_per_node=4).collectives] == ["barrier"]


def test_skipped_lines_are_counted_with_their_reason(read, caplog):
    read("job 17 starts\n" + LATENCY + "2048   out-of-mem.\n4096   0.00\n")
    assert "skipped 3 lines (2 from line 1: not a row" in caplog.text
    assert "line 8: 0 s is no measured time" in caplog.text


def test_a_collective_takes_the_time_of_its_slowest_rank(read):
    assert cells(read(ALLREDUCE, nodes=4, ranks_per_node=2, algorithm="OpenMPI.Ring")) == [
        ("allreduce", "openmpi.ring", 4, 2, 1024, 20),
        ("allreduce", "openmpi.ring", 4, 2, 2048, 25),
    ]


@pytest.mark.parametrize(
    ("title", "ranks_per_node", "given", "ran"),
    [
        ("Allreduce", 2, "OpenMPI.han", "openmpi.han"),
        ("Allreduce", 1, "openmpi.han", "openmpi.default"),
        ("Alltoall", 2, "openmpi.han", "openmpi.default"),
        ("Allreduce", 2, "mpich.ch4", "mpich.ch4"),
        ("Gather", 2, "mpich.ch4", "mpich.default"),
    ],
)
def test_a_plain_run_is_the_flat_default_where_it_is_not_node_aware(read, title, ranks_per_node, given, ran):
    found = read(ALLREDUCE.replace("Allreduce", title), nodes=4, ranks_per_node=ranks_per_node, algorithm=given)
    assert {row.algorithm for row in found.collectives} == {ran}


def test_marks_say_how_each_table_ran(read):
    found = read(
        f"# collsweep: nodes=1 ranks_per_node=2\n{LATENCY}"
        f"# collsweep: nodes=3 algorithm=mpich.recursive_doubling{ALLREDUCE}",
        nodes=99,
    )
    assert (found.between_nodes, found.within_node) == ([], SAMPLES)
    assert cells(found)[0] == ("allreduce", "mpich.recursive_doubling", 3, 1, 1024, 20)


def test_the_size_of_osu_reduce_scatter_is_the_whole_vector(read):
    found = read(ALLREDUCE.replace("Allreduce", "Reduce_scatter"), nodes=8)
    assert [row.size for row in found.collectives] == [128, 256]


def test_a_mean_over_ranks_does_not_stand_for_the_slowest_rank(tmp_path, caplog):
    means = "".join(
        f"# OSU MPI {name} Latency Test\n# Size  Avg Latency(us)\n1024   2.50\n" for name in ("Broadcast", "Allreduce")
    )
    (path := tmp_path / "measured.txt").write_text(f"# collsweep: nodes=4\n{ALLREDUCE}{means}")
    assert [(row.collective, row.seconds) for row in read_measured(path)] == [
        ("allreduce", 20e-6),
        ("allreduce", 25e-6),
    ]
    assert "skipped 1 row: a rooted collective's mean" in caplog.text


def test_rows_that_failed_validation_are_skipped(read):
    text = "# OSU MPI Broadcast Latency Test\n# Size  Avg Latency(us)  Validation\n8  2.50  Pass\n16  2.60  Fail\n"
    assert [row.size for row in read(text, nodes=4).collectives] == [8]


@pytest.mark.parametrize(("year", "block"), [("2019", 1024), ("2018", 128)])
def test_many_benchmarks_in_one_imb_file(read, year, block):
    found = read(IMB.replace("2019", year), ranks_per_node=4)
    assert found.within_node == SAMPLES[::2]
    assert cells(found) == [
        ("reduce_scatter", "openmpi.default", 2, 4, block, 20),
        ("barrier", "openmpi.default", 2, 4, 0, 5),
    ]


@pytest.mark.parametrize(
    ("text", "launch", "place"),
    [
        (IMB, {"ranks_per_node": 4}, "within_node"),
        (IMB, {"ranks_per_node": 1}, "between_nodes"),
        (IMB, {"nodes": 2}, "within_node"),
        (IMB, {"nodes": 8}, "between_nodes"),
        (IMB.replace("# ( 6 additional processes waiting in MPI_Barrier)", ""), {"ranks_per_node": 4}, "between_nodes"),
    ],
)
def test_imb_plays_pingpong_on_the_first_two_ranks_of_its_job(read, text, launch, place):
    found = read(text.partition("# Benchmarking Sendrecv")[0], **launch)
    assert (getattr(found, place), len(found)) == (SAMPLES[::2], 2)


def test_imb_runs_a_collective_on_the_first_ranks_of_its_job(read):
    text = IMB.replace("#processes = 8", "#processes = 8\n# ( 8 additional processes waiting in MPI_Barrier)")
    assert {(row.nodes, row.ranks_per_node) for row in read(text, nodes=4).collectives} == {(2, 4)}


def test_a_mark_holds_in_a_file_that_is_given_as_within_a_node(tmp_path):
    (path := tmp_path / "measured.txt").write_text(f"{LATENCY}{ALLREDUCE}# collsweep: nodes=3{ALLREDUCE}")
    found = read_files([], [path], Launch(nodes=8, ranks_per_node=4))
    assert found.within_node == SAMPLES
    assert [(row.nodes, row.ranks_per_node) for row in found.collectives] == [(1, 4), (1, 4), (3, 1), (3, 1)]


def test_a_file_with_nothing_usable_is_named_beside_one_that_is_read(tmp_path, caplog):
    (host := tmp_path / "host.txt").write_text(LATENCY)
    (gpu := tmp_path / "gpu.txt").write_text(LATENCY.replace("MPI", "MPI-CUDA"))
    assert read_files([host, gpu]).between_nodes == SAMPLES
    assert "gpu.txt has no usable measurement: skipped 1 table" in caplog.text


def test_runs_that_disagree_are_repeats_only_if_a_mark_says_so(read):
    text = ALLREDUCE + ALLREDUCE.replace("20.00", "60.00").replace("25.00", "75.00")
    with pytest.raises(InputError, match="not repeats of one algorithm and layout: 1KiB takes from 20us to 60us"):
        merged(read(text, nodes=4).collectives)
    rows = merged(read(f"# collsweep: nodes=4{text}").collectives)
    assert [row.seconds for row in rows] == pytest.approx([40e-6, 50e-6])


@pytest.mark.parametrize(("slower", "warned"), [("25.00", False), ("55.00", True)])
def test_repeats_that_disagree_draw_a_warning(read, caplog, slower, warned):
    rows = merged(read(ALLREDUCE + ALLREDUCE.replace("20.00", slower), nodes=4).collectives)
    assert rows[0].seconds == pytest.approx((20 + float(slower)) / 2e6)
    assert ("the repeats of 1 cell differ" in caplog.text) is warned


def test_a_stream_gives_the_time_per_message(read):
    assert read("# OSU MPI Bandwidth Test\n# Size  Bandwidth (MB/s)\n1000   500.00\n").streamed == [Sample(1000, 2e-6)]
    imb = "# Benchmarking Uniband\n# #processes = 2\n#bytes #repetitions Mbytes/sec Msg/sec\n1000 10 476.84 500000\n"
    assert read(imb).streamed == [Sample(1000, 2e-6)]


@pytest.mark.parametrize(
    ("text", "launch", "cause"),
    [
        (ALLREDUCE, {}, "does not name the rank count"),
        (ALLREDUCE, {"nodes": 4, "algorithm": "openmpi.rnig"}, "openmpi.ring"),
        (ALLREDUCE.split("\n", 2)[2], {"nodes": 4}, "no title says which benchmark"),
        (ALLREDUCE.replace("Allreduce", "Non-blocking Allreduce"), {"nodes": 4}, "not one that the fit uses"),
        (
            "# Benchmarking Barrier" + IMB.partition("Barrier\n# #")[1][7:] + IMB.partition("Barrier\n# #")[2],
            {},
            "shared a node",
        ),
        (IMB.partition("# Benchmarking Sendrecv")[0], {}, "shared a node; give `ranks_per_node=`"),
        ("# collsweep: node=2\n" + LATENCY, {}, "line 1.*nodes"),
        ("dear diary\n", {}, "no OSU or IMB table"),
        ("", {}, "no OSU or IMB table"),
    ],
)
def test_an_ambiguous_file_names_the_cause(read, text, launch, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **launch)


@needs_shared
@pytest.mark.parametrize(
    ("name", "kind", "rows"),
    [
        ("osu_latency-5.6.2.txt", "between_nodes", 24),
        ("osu_allreduce-7.0-full.txt", "collectives", 19),
        ("osu_bcast-7.1-full-validation.txt", "collectives", 21),
        ("osu_allreduce-startup-noise.txt", "collectives", 2),
        ("imb-2019-pingpong.txt", "between_nodes", 24),
        ("imb-2019-uniband-seven-counts.txt", "streamed", 24),
    ],
)
def test_published_output(name, kind, rows):
    found = read_files([SHARED / "public/measured/benchmark-outputs" / name], launch=Launch(nodes=8, ranks_per_node=1))
    assert len(getattr(found, kind)) == len(found) == rows
