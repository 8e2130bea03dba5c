import gzip

import pytest

from simcore.errors import InputError
from sweeper.inputs.measurements import files as measured
from sweeper.inputs.measurements.records import Measured, Sample
from tests.sweeper.calibration.machine import HEADER

ROWS = "allreduce,openmpi.ring,8,2,1024,0.000125\nbcast,openmpi.chain(segment=8192),4,1,65536,1.5\n"
CLEAN = f"{HEADER}\n{ROWS}"
CELLS = [
    Measured("allreduce", "openmpi.ring", 8, 2, 1024, 0.000125),
    Measured("bcast", "openmpi.chain(segment=8192)", 4, 1, 65536, 1.5),
]
EUROPEAN = CLEAN.replace(",", ";").replace("0.0", "0,0").replace("1.5", "1,5")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("65536", "65.536"),
        "sep=;\n" + EUROPEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper(),
        "Timings of März,,,,,\n,,,,,\n".encode("cp1252") + CLEAN.encode() + b",,,,,\n\n",
        CLEAN.replace("ranks_per_node", "Ranks per node").replace("seconds", "Time (s)"),
        CLEAN.replace("65536", '"65,536"').replace("0.000125", "1.25E-04").replace(",8,", ",8.0,"),
        CLEAN.replace("65536", "64 KiB").replace("0.000125", "125us").replace("allreduce", "MPI_Allreduce"),
        "".join(f"note,{line}\n" for line in CLEAN.splitlines()),
        "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    ],
)
def test_collectives_as_spreadsheets_save_them(read, content):
    assert read(content).collectives == CELLS


@pytest.mark.parametrize(
    ("content", "send"),
    [
        ("size,seconds\n8,2e-6\n", 0),
        ("Benchmarking results\nBytes;Latency (us)\n8;2,0\n", 0),
        ("bytes,send_us,recv_us\n8,0.5,3.5\n", 5e-7),
    ],
)
def test_pingpong_samples(read, content, send):
    assert read(content).between_nodes == [Sample(8, 2e-6, send)]


def test_samples_on_one_node_are_within_it(read):
    found = read(gzip.compress(b"nodes,size,seconds\n1,8,1e-7\n2,8,2e-6\n"), "samples.csv.gz")
    assert (found.within_node, found.between_nodes) == ([Sample(8, 1e-7)], [Sample(8, 2e-6)])


def test_bad_rows_are_counted_and_the_rest_is_kept(read, caplog):
    bad = ["bcast,openmpi.binomial,4,1,8,#N/A", "bcast,openmpi.binomial,4,1,8,-1", "bcast,openmpi.binomial,0,1,8,1"]
    assert read(CLEAN + "\n".join(bad)).collectives == CELLS
    assert "skipped 3 lines (line 4" in caplog.text


def test_a_repeated_cell_has_its_median(tmp_path):
    rows = [f"bcast,openmpi.binomial,4,1,8,{seconds}" for seconds in (1, 2, 90)]
    (path := tmp_path / "measured.csv").write_text("\n".join([HEADER, *rows]))
    assert [row.seconds for row in measured.read_measured(path)] == [2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace(",seconds", ",time"), "lacks seconds"),
        (CLEAN.replace("size", "size,bytes"), "two columns for size"),
        (CLEAN.replace("1.5", "1,5"), "line 3 has 7 fields"),
        (EUROPEAN.replace("1,5", "1.5"), "use one decimal mark"),
        ('size,seconds\n8,"1,250"\n', "may mark decimals or thousands"),
        ("Lab 3\nLength;Round trip\n8;1,5\n", "line 2 lacks size, seconds: it has 'Length, Round trip'"),
        ("size,time\n8,1.5\n", "lacks seconds"),
        (HEADER, "no rows"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (b"PK\x03\x04\x14\0\0", "workbook"),
    ],
)
def test_an_ambiguous_file_names_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_files_past_the_limits_are_refused(read, monkeypatch):
    with pytest.raises(InputError, match="cannot unpack"):
        read(gzip.compress(CLEAN.encode())[:-12], "cut.csv.gz")
    monkeypatch.setattr(measured, "MAX_LINES", 2)
    with pytest.raises(InputError, match="limit of 2 lines"):
        read(CLEAN)


@pytest.mark.parametrize(("means", "unmarked"), [(False, False), (True, True)])
def test_a_row_or_the_caller_says_that_times_are_means(tmp_path, means, unmarked):
    rows = "".join(f"bcast;openmpi.binomial;4;1;8;1,5;{word}\n" for word in ("Mean", " AVG", "max", ""))
    (path := tmp_path / "times.csv").write_text(f"{HEADER.replace(',', ';')};Over ranks\n{rows}")
    assert [row.mean for row in measured.read_files([path], means=means).collectives] == [True, True, False, unmarked]


def test_an_unknown_statistic_is_named(read):
    with pytest.raises(InputError, match=r"over_ranks.*median"):
        read(f"{HEADER},over_ranks\nbcast,openmpi.binomial,4,1,8,1.5,median\n", "times.csv")
