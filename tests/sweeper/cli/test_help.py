import shlex

import pytest

from sweeper.cli import commands
from sweeper.cli.commands import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_80_columns_and_its_examples_parse(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    _, parsers = commands.parsers()
    text = parsers[name].format_help()
    assert [line for line in text.splitlines() if len(line) > 80] == []
    lines = text.partition("\nexample:\n")[2].replace("\\\n", "").splitlines()
    examples = [shlex.split(line.partition(" >")[0].partition(" | ")[0], comments=True) for line in lines]
    examples = [words[1:] for words in examples if words[:1] == ["collsweep"]]
    assert name in [command for command, *_ in examples]
    for command, *words in examples:
        commands.parse(parsers[command], COMMANDS[command], words)
