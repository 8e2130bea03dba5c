"""Where tasks run. Dask is imported in this folder and nowhere else."""

import dask.config


def without_default_client() -> dask.config.set:
    """A context for writing with xarray, which would ask a default Dask client's scheduler for a lock on each file."""
    return dask.config.set(scheduler="synchronous")
