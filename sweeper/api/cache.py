"""Checking and shrinking the cache."""

from pathlib import Path

from simcore.errors import InputError
from sweeper.api.arguments import File, public
from sweeper.execution.cache import Cache, Usage
from sweeper.inputs.files import DEFAULT_CACHE


@public
def check_cache(cache: File = DEFAULT_CACHE, *, remove_stale: bool = False) -> Usage:
    """Checks every entry of a cache for damage, and counts its bytes, cells and stale cells.

    Args:
        cache: The cache's file.
        remove_stale: Removes the cells that another version of the core simulated, and shrinks the file.

    Example:
        >>> sweeper.check_cache(remove_stale=True).removed_cells
    """
    if not (path := Path(cache)).exists():
        raise InputError(f"there is no cache at {path}; a sweep makes one")
    with Cache(path) as store:
        store.verify()
        before = store.usage()
        if not remove_stale:
            return before
        store.remove_stale()
        after = store.usage()
    return after._replace(removed_cells=before.stale_cells, freed_bytes=max(0, before.nbytes - after.nbytes))
