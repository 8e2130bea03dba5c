import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from simcore.errors import InputError
from sweeper.api.cache import check_cache
from sweeper.cli import main
from sweeper.execution.cache import Cache
from sweeper.inputs.errors import SweepError
from tests.sweeper.helpers import counts, sweep

pytestmark = pytest.mark.usefixtures("workdir")

CACHE = Path("outputs/cache.sqlite")


def execute(statement):
    with closing(sqlite3.connect(CACHE)) as database, database:
        return database.execute(statement).fetchall()


def flip_a_bit_of_a_time():
    content = bytearray(CACHE.read_bytes())
    [(cells,)] = execute("SELECT cells FROM series LIMIT 1")
    content[content.index(cells) + 10] ^= 1
    CACHE.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: CACHE.write_text("some notes " * 50), "is damaged"),
        (lambda: CACHE.write_bytes(CACHE.read_bytes()[:6000]), "is damaged"),
        (lambda: CACHE.write_bytes(CACHE.read_bytes()[:4096].ljust(CACHE.stat().st_size, b"\xff")), "is damaged"),
        (flip_a_bit_of_a_time, "is damaged .*checksum"),
        (lambda: execute("UPDATE series SET cells = 7"), "is damaged"),
        (lambda: execute("PRAGMA user_version = 2"), "has format version 2.*upgrade"),
        (lambda: execute("PRAGMA application_id = 0"), "is a database, but no collsweep cache"),
    ],
    ids=["text", "cut short", "overwritten", "one bit", "edited", "newer", "foreign"],
)
def test_a_cache_that_cannot_be_trusted_is_reported_and_left_alone(damage, message, capsys):
    sweep()
    damage()
    before = {path: path.read_bytes() for path in Path("outputs").rglob("*.*")}
    with pytest.raises((SweepError, InputError), match=f"{CACHE} {message}"):
        sweep()
    assert main(["cache", "--remove-stale"]) != 0
    assert str(CACHE) in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("outputs").rglob("*.*")} == before


def test_the_command_shows_the_size_and_removes_only_stale_entries(monkeypatch, capsys):
    def shown(*words):
        assert main(["cache", *words]) == 0
        return " ".join(capsys.readouterr().out.split())

    assert "no cache" in shown()
    assert not CACHE.exists()
    with monkeypatch.context() as patch:
        patch.setattr("sweeper.execution.cache.core_fingerprint", lambda: "older")
        sweep(nodes=[2, 3], sizes=list(range(200)), algorithms="simgrid.rdb")
    sweep()
    size = CACHE.stat().st_size
    assert f"size {size // 1024} KiB" in shown()
    assert "cells 8 stale cells 400" in shown()
    assert "Removed 400 stale cells" in shown("--remove-stale")
    assert shown().endswith("cells 8 stale cells 0")
    assert CACHE.stat().st_size < size
    assert counts(sweep()) == (0, 8)


def test_the_function_gives_the_commands_figures(monkeypatch):
    with pytest.raises(InputError, match="there is no cache"):
        check_cache()
    with monkeypatch.context() as patch:
        patch.setattr("sweeper.execution.cache.core_fingerprint", lambda: "older")
        sweep(nodes=2)
    sweep()
    before, after = check_cache(str(CACHE)), check_cache(remove_stale=True)
    assert (before.cells, before.stale_cells, before.removed_cells) == (8, 4, 0)
    assert (after.cells, after.stale_cells, after.removed_cells) == (8, 0, 4)


def test_the_structure_is_checked_again_only_after_another_writer(monkeypatch):
    sweep()
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(statements.append)
        return database

    def checks():
        with Cache(CACHE):
            return sum("quick_check" in statement for statement in statements)

    monkeypatch.setattr(sqlite3, "connect", traced)
    assert checks() == 0
    execute("DELETE FROM series")
    assert [checks(), checks()] == [1, 1]
