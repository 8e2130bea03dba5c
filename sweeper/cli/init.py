"""Write a commented experiment, or platform, to start from."""

import argparse
import shlex
from pathlib import Path

EXAMPLE = """
collsweep init
collsweep init ours.yaml --platform dragonfly
"""
_STARTER = Path(__file__).with_name("starter.yaml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="(default: experiment.yaml, or platform.yaml)")
    add("--platform", metavar="PRESET", help="describe a cluster, starting from this preset")
    add("--force", action="store_true", help="replace FILE if it exists")


def main(arguments: argparse.Namespace) -> int:
    from simcore.errors import InputError
    from sweeper.experiment.files import CONF, group_file
    from sweeper.inputs.files import write_output

    source = group_file("platform", arguments.platform, CONF) if arguments.platform else _STARTER
    name = "platform.yaml" if arguments.platform else "experiment.yaml"
    path = arguments.file or Path()
    path = path / name if path.is_dir() else path
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{path} is no folder, and no name of a YAML file; end it in .yaml")
    if path.exists() and not arguments.force:
        raise InputError(f"{path} exists; name another file, or replace it with --force")
    write_output(path, source.read_bytes())
    following = shlex.join(["collsweep", "platform" if arguments.platform else "run", str(path)])
    print(f"Wrote {path}. Edit it, then:\n  {following}")
    return 0
