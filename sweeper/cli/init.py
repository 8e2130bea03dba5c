"""Write a commented experiment, or platform, to start from."""

import argparse
import shlex
from pathlib import Path

EXAMPLE = """
collsweep init
collsweep init ours.yaml --platform dragonfly
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="(default: experiment.yaml, or platform.yaml)")
    add("--platform", metavar="PRESET", help="describe a cluster, starting from this preset")
    add("--force", action="store_true", help="replace FILE if it exists")


def main(arguments: argparse.Namespace) -> int:
    from sweeper.api.init import init

    path = init(arguments.file, platform=arguments.platform, force=arguments.force)
    following = shlex.join(["collsweep", "platform" if arguments.platform else "run", str(path)])
    print(f"Wrote {path}. Edit it, then:\n  {following}")
    return 0
