"""A trace that two dialects read differently is refused until one is chosen."""

import pytest

from simcore.errors import InputError
from simcore.traces import TraceFile, parse_trace
from tests.simcore.traces.programs import on_each, parsed

EXCHANGE = "0 init; 0 send 1 0 {0} {1}; 1 init; 1 recv 0 0 {0} {1}"


@pytest.mark.parametrize(
    ("old", "meant"),
    [
        (EXCHANGE.format(160, 26), EXCHANGE.format(160, 6)),
        *(
            (on_each(2, "init", line.format(26)), on_each(2, "init", line.format(6)))
            for line in ("bcast 160 0 {}", "gatherv 32 32 32 1 {0} {0}", "iallreduce 160 0 {}")
        ),
        (on_each(2, "init", "alltoallv 16 8 8 16 8 8 0 0"), on_each(2, "init", "alltoallv 16 8 8 16 8 8 6 6")),
    ],
)
def test_counts_that_may_already_be_bytes(old, meant):
    with pytest.raises(InputError, match=r"^t, line 2: the trace is ambiguous.*`dialect='3\.20-3\.28'`"):
        parsed(old)
    assert parsed(old, "3.20-3.28").digest == parsed(meant).digest != parsed(old, "current").digest
    assert parsed(old, "Recorded by 3.20-3.28").digest == parsed(meant).digest
    assert parsed(f"# version: 1.0; {old}").digest == parsed(old, "current").digest


@pytest.mark.parametrize(
    "text",
    [
        EXCHANGE.format(160, 0),
        EXCHANGE.format(160, 8),
        EXCHANGE.format(161, 26),
        EXCHANGE.format(160, 26) + "; 0 allreduce 1 0 32; 1 allreduce 1 0 32",
        EXCHANGE.format(160, 26).replace("recv", "irecv") + "; 1 wait 0 1 0",
        EXCHANGE.format(160, 26).replace("recv", "irecv") + "; 1 test 0 1 0",
        EXCHANGE.format(160, 26).replace("init", "sleep 1"),
    ],
    ids=["basic type", "one byte", "no multiple", "another line", "a wait", "a test", "no recording"],
)
def test_a_trace_that_one_dialect_fits_needs_no_choice(text):
    assert (parsed(text).digest, parsed(text).warnings) == (parsed(text, "current").digest, ())


def test_a_recording_that_its_files_name_dates_after_the_old_recorders_is_current():
    text = EXCHANGE.format(160, 26)
    content = text.replace("; ", "\n").encode() + b"\n"
    trace = parse_trace("t", [TraceFile("t_files/1700000000.25_rank-1.txt", content)])
    assert trace.digest == parsed(text, "current").digest
    assert "`dialect='3.20-3.28'`" in trace.warnings[0]
    with pytest.raises(InputError, match="ambiguous"):
        parse_trace("t", [TraceFile("t_files/1530000000.25_rank-1.txt", content)])


def test_sends_that_may_have_a_tag_or_a_type():
    text = "0 send 1 5000 0; 1 recv 0 5000 0"
    with pytest.raises(InputError, match=r"^t, line 1: the trace is ambiguous.*`dialect='no-tags'`"):
        parsed(text)
    assert parsed(text, "no-tags").digest == parsed("0 send 1 0 40000; 1 recv 0 0 40000").digest
    assert parsed(text.replace("5000", "5e3")).digest == parsed(text, "no tags").digest
    assert parsed(text, "current").digest == parsed("0 send 1 0 0 0; 1 recv 0 0 0 0").digest


def test_an_unknown_or_a_wrong_dialect():
    with pytest.raises(InputError, match=r"the dialect 'old' is unknown; choose from current, 3\.20-3\.28, no-tags"):
        parsed("0 init", "old")
    with pytest.raises(InputError, match=r"line 2: this wait matches no pending request, while .* t, line 1"):
        parsed("0 irecv 1 7 1 1; 0 wait 2 1 7; 1 send 0 7 1 1", "current")
