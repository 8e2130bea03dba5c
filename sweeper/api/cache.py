"""Checking and shrinking the cache."""

from pathlib import Path

from simcore.errors import InputError
from sweeper.execution.cache import Cache, Usage
from sweeper.inputs.files import DEFAULT_CACHE


def check_cache(cache: str | Path = DEFAULT_CACHE, *, remove_stale: bool = False) -> Usage:
    """Checks every entry of a cache for damage, and counts its cells.

    Parameters
    ----------
    cache : str or Path
        The cache's file.
    remove_stale : bool
        Remove the cells that another version of the core simulated, and shrink the file.

    Returns
    -------
    Usage
        A named tuple of `nbytes`, `core`, `cells`, `stale_cells`, `removed_cells` and `freed_bytes`.

    Examples
    --------
    >>> sweeper.check_cache("outputs/cache.sqlite", remove_stale=True).stale_cells
    0
    """
    if not (path := Path(cache).expanduser()).exists():
        raise InputError(f"there is no cache at {path}; a sweep makes one")
    with Cache(path) as store:
        store.verify()
        before = store.usage()
        if not remove_stale:
            return before
        store.remove_stale()
        after = store.usage()
    return after._replace(removed_cells=before.stale_cells, freed_bytes=max(0, before.nbytes - after.nbytes))
