"""A whole sweep: from a config to a result folder."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from simcore.status import Status
from sweeper.cache import Cache
from sweeper.config.cluster import check_machine
from sweeper.config.compose import ConfigSource, compose_config
from sweeper.config.experiment import parse_experiment
from sweeper.defaults import DEFAULT_CACHE, OUTPUTS
from sweeper.errors import SweepError, blamed, encodable_names
from sweeper.group import WORKLOADS
from sweeper.interrupts import uninterrupted
from sweeper.plan import plan
from sweeper.runner import Runner, Tally
from sweeper.wording import count

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

    from sweeper.prune import Pruner
    from sweeper.results.saving import Saver

log = logging.getLogger(__name__)

# A partial result is written this often at most, and takes at most this share of the client's time.
_SAVE_SECONDS = 3.0
_SAVE_SHARE = 0.02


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
        tree = Sweep(config, overrides or (), out, trust_code).run(cache and Path(cache).expanduser(), client, force)
    if failed := sum(int((group["status"] == Status.FAILED).sum()) for group in tree.children.values()):
        log.warning("%s failed; `reason` says why.", count(failed, "cell"))
    return tree


class Sweep:
    """A checked and planned experiment. Making one imports neither Dask nor xarray, and writes nothing."""

    def __init__(
        self, config: ConfigSource, overrides: Sequence[str], out: str | Path | None, trust_code: bool = False
    ) -> None:
        overrides = [overrides] if isinstance(overrides, str) else overrides
        self.experiment = parse_experiment(compose_config(config, overrides, trust_code))
        self.experiment.check_consent()
        with blamed(self.experiment.config.where("cluster")):
            check_machine(self.experiment.cluster)
        self.groups = plan(self.experiment)
        self.folder = OUTPUTS / self.experiment.name if out is None else Path(out).expanduser()
        self.tally = Tally()
        self._saved_cells = 0
        self._next_save = 0.0

    def runner(self, cache: Cache, client: "Client | None" = None) -> Runner:
        return Runner([group.sheet for group in self.groups], cache, self.experiment.cluster, client)

    def run(
        self,
        cache: str | Path | None,
        client: "Client | None" = None,
        force: bool = False,
        watch: Callable[[Tally], None] = lambda _: None,
    ) -> "xr.DataTree":
        from sweeper.results.folder import check_folder
        from sweeper.results.saving import Saver

        def watch_and_save(tally: Tally) -> None:
            watch(tally)
            if tally.simulated > self._saved_cells and time.monotonic() >= self._next_save:
                self._save(saver)

        check_folder(self.folder, self.experiment, self.groups, force)
        saver = Saver(self.folder, self.experiment, self.groups, force)
        with Cache(cache) as store:
            runner = self.runner(store, client)
            self.tally = runner.tally
            try:
                runner.run(watch_and_save, self._pruners())
                return self._save(saver)
            except BaseException:
                if self.tally.simulated > self._saved_cells:
                    with suppress(SweepError):
                        self._save(saver)
                raise

    def _pruners(self) -> list["Pruner"]:
        if not self.experiment.prune:
            return []
        from sweeper.prune import Pruner

        collectives = {group.name: group for group in self.groups if group.name != WORKLOADS}
        return [Pruner(group, frozenset(collectives)) for group in collectives.values()]

    @uninterrupted()
    def _save(self, saver: "Saver") -> "xr.DataTree":
        start = time.monotonic()
        tree = saver.save(self.tally)
        took = time.monotonic() - start if self._saved_cells else 0.0  # The first one also imports libraries.
        self._saved_cells = self.tally.simulated
        self._next_save = start + max(_SAVE_SECONDS, took / _SAVE_SHARE)
        return tree
