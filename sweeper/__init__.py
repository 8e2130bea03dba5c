"""Finds the fastest MPI collective algorithms for a cluster without using the cluster.

`__init__.pyi` lists the API. Each name is imported when it is first used: together they take over a second, which
workers and `collsweep --help` would otherwise wait for.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
