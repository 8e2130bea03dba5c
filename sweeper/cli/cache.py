"""Show the cache's size, and remove its stale entries.

An entry is stale if another version of the core simulated it, so that this
version never uses it. Every entry is also checked for damage.
"""

import argparse

from sweeper.cli.options import add_cache
from sweeper.inputs.wording import count, memory
from sweeper.reporting.text.layout import columns

EXAMPLE = """
collsweep cache
collsweep cache --cache /scratch/cache.sqlite --remove-stale
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cache(parser)
    parser.add_argument("--remove-stale", action="store_true", help="remove them, and shrink the file")


def main(arguments: argparse.Namespace) -> int:
    from sweeper.api.cache import check_cache

    if not arguments.cache.exists():
        print(f"There is no cache at {arguments.cache}; `collsweep run` makes one.")
        return 0
    usage = check_cache(arguments.cache, remove_stale=arguments.remove_stale)
    if arguments.remove_stale:
        print(f"Removed {count(usage.removed_cells, 'stale cell')}, freeing {memory(usage.freed_bytes)}.")
    facts = [
        ("file", arguments.cache),
        ("size", memory(usage.nbytes)),
        ("core", usage.core),
        ("cells", f"{usage.cells:,}"),
        ("stale cells", f"{usage.stale_cells:,} (--remove-stale removes them)" if usage.stale_cells else "0"),
    ]
    print(columns(facts))
    return 0
