"""A whole sweep: from a config to a result folder."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sweeper.execution.cache import Cache
from sweeper.execution.group import Group
from sweeper.execution.interrupts import uninterrupted
from sweeper.execution.plan import plan
from sweeper.execution.runner import Runner, Tally
from sweeper.experiment.cluster import check_machine
from sweeper.experiment.experiment import Experiment
from sweeper.inputs.errors import SweepError, blamed
from sweeper.inputs.files import OUTPUTS

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

    from sweeper.results.saving import Saver
    from sweeper.selection.pruning import Pruner

log = logging.getLogger(__name__)

# A partial result is written this often at most, and takes at most this share of the client's time.
_SAVE_SECONDS = 3.0
_SAVE_SHARE = 0.02


class Sweep:
    """A checked and planned experiment. Making one imports neither Dask nor xarray, and writes nothing."""

    def __init__(
        self, experiment: Experiment, out: str | Path | None, prune: Callable[[Sequence[Group]], list["Pruner"]]
    ) -> None:
        self.experiment, self._prune = experiment, prune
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
                runner.run(watch_and_save, self._prune(self.groups) if self.experiment.prune else ())
                return self._save(saver)
            except BaseException:
                if self.tally.simulated > self._saved_cells:
                    with suppress(SweepError):
                        self._save(saver)
                raise

    @uninterrupted()
    def _save(self, saver: "Saver") -> "xr.DataTree":
        start = time.monotonic()
        tree = saver.save(self.tally)
        took = time.monotonic() - start if self._saved_cells else 0.0  # The first one also imports libraries.
        self._saved_cells = self.tally.simulated
        self._next_save = start + max(_SAVE_SECONDS, took / _SAVE_SHARE)
        return tree
