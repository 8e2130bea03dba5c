"""A launcher that hangs cannot hang `verify`."""

import os

import pytest

from sweeper.verification import installation
from sweeper.verification.installation import run_process


def test_the_status_and_both_streams_come_back():
    assert run_process(["sh", "-c", "echo $WORD; sleep 0.3; echo b >&2; exit 3"], {"WORD": "a"}) == (3, "a\nb\n")


def test_a_process_without_progress_is_stopped(monkeypatch):
    monkeypatch.setattr(installation, "STALL_SECONDS", 0.2)
    assert run_process(["sleep", "600"], {}) == (None, "")


def test_a_failed_process_that_ignores_the_request_to_end_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "_GRACE_SECONDS", 0.2)
    (pid := tmp_path / "pid").write_text("")
    script = 'trap "" TERM; echo $$ > "$FILE"; exec sleep 600'
    assert run_process(["sh", "-c", script], {"FILE": str(pid)}, failed=lambda: bool(pid.read_text())) == (None, "")
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
