"""Running an experiment."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from simcore.status import Status
from sweeper.experiment.compose import ConfigSource, compose_config
from sweeper.experiment.experiment import parse_experiment
from sweeper.inputs.errors import encodable_names
from sweeper.inputs.files import DEFAULT_CACHE
from sweeper.inputs.wording import count
from sweeper.results.sweep import Sweep
from sweeper.selection.pruning import prune

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

log = logging.getLogger(__name__)


def run(
    config: ConfigSource = None,
    overrides: Sequence[str] | None = None,
    out: str | Path | None = None,
    *,
    cache: str | Path | None = DEFAULT_CACHE,
    client: "Client | None" = None,
    force: bool = False,
    trust_code: bool = False,
) -> "xr.DataTree":
    """Runs an experiment, writes `timings.nc` and `config.yaml` into `out`, and returns the timings.

    `config` is a YAML file or a mapping of the same keys, and `overrides` use Hydra's syntax. `out` defaults to
    `outputs/<name>`. With a Dask `client`, the work runs there and not on the config's cluster. `force` replaces
    another experiment's result. `trust_code` lets a result's `config.yaml` run the code that it names. Bad input
    raises InputError before any work starts; failed cells are logged, and raise nothing.
    """
    with encodable_names():
        tree = plan_sweep(config, overrides or (), out, trust_code).run(
            cache and Path(cache).expanduser(), client, force
        )
    if failed := sum(int((group["status"] == Status.FAILED).sum()) for group in tree.children.values()):
        log.warning("%s failed; `reason` says why.", count(failed, "cell"))
    return tree


def plan_sweep(
    config: ConfigSource, overrides: Sequence[str], out: str | Path | None, trust_code: bool = False
) -> Sweep:
    overrides = [overrides] if isinstance(overrides, str) else overrides
    return Sweep(parse_experiment(compose_config(config, overrides, trust_code)), out, prune)
