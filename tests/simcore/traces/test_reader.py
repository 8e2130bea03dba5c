import logging
import os

import pytest

import simcore
from simcore.errors import InputError, TooLarge
from simcore.traces import files, lines, read_trace
from tests.simcore.traces.programs import PLAIN, RandomProgram, parsed

PROGRAM = RandomProgram(1, 3, 30)
CLEAN = PROGRAM.text()
DIGEST = parsed(CLEAN).digest


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "app.txt").write_bytes(text.encode(encoding))
    return read_trace(tmp_path / "app.txt")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "   ").replace("\n", " \n  "),
        "\ufeff# a run\n\n" + CLEAN.replace("\n", " # why\n\n  # so\n"),
        CLEAN.rstrip(),
        CLEAN.upper(),
        "".join(
            f"{rank} {program[at]}\n"
            for at in range(999)
            for rank, program in enumerate(PROGRAM.lines)
            if at < len(program)
        ),
    ],
    ids=["crlf", "cr", "bom", "tabs", "spaces", "comments", "no last newline", "capitals", "interleaved"],
)
def test_how_a_file_is_saved_changes_nothing(tmp_path, text):
    trace = read(tmp_path, text)
    assert (trace.digest, trace.dialect, trace.warnings) == (DIGEST, "current", ())


def test_the_digest_tells_traces_apart():
    texts = ["0 sleep 1", "0 sleep 2", "0 compute 1", "0 bcast 1", "0 bcast 2", "1 sleep 1"]
    assert len({parsed(text).digest for text in texts}) == len(texts)


def test_a_last_line_that_simgrid_would_drop_runs_with_a_warning(tmp_path, caplog):
    (tmp_path / "app.txt").write_text("0 sleep 1\n0 sleep 2")
    with caplog.at_level(logging.WARNING):
        assert simcore.replay(simcore.load_platform(PLAIN), tmp_path / "app.txt").seconds == 3
    assert "line 2: replayed, though SimGrid drops" in caplog.text


@pytest.fixture
def recording(tmp_path):
    folder = tmp_path / "run" / "app_files"
    folder.mkdir(parents=True)
    for rank, program in enumerate(PROGRAM.lines):
        (folder / f"rank {rank + 1}.txt").write_text("".join(f"{rank} {line}\n" for line in program))
    (folder / "all.txt").write_text(CLEAN)
    return folder


@pytest.mark.parametrize("prefix", ["app_files", "run/app_files", "{folder}", "/where/it/was/app_files"])
@pytest.mark.parametrize("names", [["rank 1", "rank 2", "rank 3"], ["all"], ["all"] * 3])
def test_an_index_finds_its_files(recording, monkeypatch, prefix, names):
    monkeypatch.chdir(recording.parents[1])
    listed = "".join(f"{prefix.format(folder=recording)}/{name}.txt\r\n" for name in names)
    (recording.parent / "app.index").write_text(f"\ufeff# ours\n{listed}\n")
    trace = read_trace(recording.parent / "app.index")
    assert (trace.digest, trace.warnings) == (DIGEST, ())


def test_lines_of_other_ranks_in_a_ranks_file_are_skipped(recording):
    (recording / "app.index").write_text("rank 1.txt\nall.txt\nrank 3.txt\n")
    trace = read_trace(recording / "app.index")
    assert trace.digest == DIGEST
    assert "all.txt, line 1: skipped" in trace.warnings[0]


def test_an_index_in_another_order_loses_no_line(recording):
    (index := recording / "app.index").write_text("rank 1.txt\nrank 3.txt\nrank 2.txt\n")
    assert (read_trace(index).digest, read_trace(index).warnings) == (DIGEST, ())
    index.write_text("rank 3.txt\nall.txt\nrank 1.txt\n")
    with pytest.raises(InputError, match=r"both .*all\.txt and .*rank 1\.txt have lines of rank 0"):
        read_trace(index)


def test_a_bad_line_of_an_index_or_of_its_files_is_named(recording):
    (index := recording / "app.index").write_text("rank 1.txt\nrank 2.txt\n\nrank 4.txt\n")
    with pytest.raises(InputError, match=r"app\.index, line 4: 'rank 4\.txt' is not a file"):
        read_trace(index)
    (recording / "rank 4.txt").write_text("2 init\n2 compute lots\n")
    with pytest.raises(InputError, match=r"rank 4\.txt, line 2: flops is 'lots'"):
        read_trace(index)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 sned 1 0 8", "unknown action 'sned'; did you mean 'send'"),
        ("0", "no action"),
        ("zero compute 1", "'zero' is not a rank"),
        ("0,compute,1", "is not a rank"),
        ("0 compute", "compute has 0 arguments"),
        ("0 compute -1", "flops is '-1'"),
        ("0 compute 1,5", "flops is '1,5'"),
        ("0 sleep nan", "seconds is 'nan'"),
        ("0 send 2 0 8", "the destination is 2, but the trace has ranks 0 to 1"),
        ("0 send 1 x 8", "the tag is 'x'"),
        ("0 send 1 0 1e99", "a count is '1e99'"),
        ("0 send 1 0 8 60", "the datatype is 60"),
        ("0 send 1 8", r"send has 2 arguments, but in this trace \(current dialect\) it reads `send dst tag count"),
        ("0 recv -555 0 8", "MPI_ANY_SOURCE, -555.* is not supported"),
        ("0 irecv -333 0 8; 1 send 0 0 8", "line 4 is left for this receive.*MPI_ANY_SOURCE.* is not supported"),
        ("0 recv 1 -444 8", "MPI_ANY_TAG, -444.* is not supported"),
        ("0 waitAny 2", "waitAny cannot be replayed"),
        ("0 bsend 1 0 8", "bsend cannot be replayed"),
        ("0 gatherv 1 1", "with P = 2"),
        ("0 bcast 1 2; 1 bcast 1 2", "the root is 2"),
        ("1 recv 0 1 8; 0 send 1 1 9", r"room for 8 bytes, but its message \(t, line 4\) has 9"),
        ("9999999 init", "past the limit of 1,048,576 ranks"),
    ],
)
def test_a_bad_line_is_named_by_file_and_number(line, message):
    with pytest.raises(InputError, match=f"^t, line 3: .*{message}"):
        parsed(f"0 send 1 0 8 2; 1 recv 0 0 8 2; {line}")


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", "has no actions"),
        ("# nothing\n", "utf-8", "has no actions"),
        (CLEAN, "utf-16", "is not UTF-8 text"),
        ("My trace\n" + CLEAN, "utf-8", "line 1: 'My trace' is neither an action"),
    ],
    ids=["empty", "comments", "utf-16", "title"],
)
def test_files_that_are_no_trace(tmp_path, text, encoding, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, encoding)


def test_paths_that_are_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in {"missing": "cannot read the trace", "pipe": "not a plain file", ".": "not a plain"}.items():
        with pytest.raises(InputError, match=message):
            read_trace(tmp_path / name)


@pytest.mark.parametrize(("module", "limit"), [(files, "MAX_BYTES"), (lines, "MAX_LINES")])
def test_limits(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(TooLarge, match="which is the limit"):
        read(tmp_path, CLEAN)


def on_three(form):
    return "; ".join(form.format(rank) for rank in range(3))


@pytest.mark.parametrize(
    ("dialect", "old", "current"),
    [
        ("named ranks", "p0 send p1 1e6; p1 Irecv p0; p1 wait", "0 send 1 0 1e6; 1 irecv 0 0 1e6; 1 wait 0 1 0"),
        ("named ranks", on_three("p{} allReduce 8 1e6"), on_three("{} allreduce 8 1e6")),
        ("no tags", "0 send 1 5 0; 1 Irecv 0 5 0; 1 waitAll", "0 send 1 0 40; 1 irecv 0 0 40; 1 waitall"),
        ("no tags", "0 send 1 5 -1; 1 recv 0 5", "0 send 1 0 5 2; 1 recv 0 0 5 2"),
        (
            "no tags",
            "0 isend 1 9; 0 isend 2 9; 0 test; 0 wait; 0 sleep 1; 0 wait; 1 recv 0 9; 2 recv 0 9",
            "0 isend 1 0 9; 0 isend 2 0 9; 0 test 0 2 0; 0 wait 0 2 0; 0 sleep 1; 0 wait 0 1 0; "
            "1 recv 0 0 9; 2 recv 0 0 9",
        ),
        ("displacements", on_three("{} allGatherV 5 5 5 5 0 5 10 1 1"), on_three("{} allgatherv 5 5 5 5 1 1")),
        (
            "displacements",
            on_three("{} allToAllV 15 5 5 5 0 5 10 15 5 5 5 0 5 10 1 1"),
            on_three("{} alltoallv 15 5 5 5 15 5 5 5 1 1"),
        ),
        ("early 2018", on_three("{} allGatherV 5 5 5 5 1 0 5 10"), on_three("{} allgatherv 5 5 5 5 1 1")),
        (
            "recorded by 3.20-3.28",
            "0 isend 1 3 80 26; 0 wait 1 2 3; 0 sleep 1; 1 irecv 0 3 80 26; 1 wait 1 2 3",
            "0 isend 1 3 5 26; 0 wait 0 1 3; 0 sleep 1; 1 irecv 0 3 5 26; 1 wait 0 1 3",
        ),
        ("current", "# version: 1.0; 0 send 1 5 2; 1 recv 0 5 2", "0 send 1 0 2 2; 1 recv 0 0 2 2"),
    ],
)
def test_an_older_dialect_is_named_and_means_the_same(dialect, old, current):
    assert (parsed(old).dialect, parsed(current).dialect) == (dialect, "current")
    assert parsed(old).digest == parsed(current).digest
    assert len(parsed(old).warnings) == dialect.startswith("recorded")
