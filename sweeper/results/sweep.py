"""A whole sweep: from an experiment to a result folder."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sweeper.execution.cache import Cache
from sweeper.execution.group import Group
from sweeper.execution.interrupts import uninterrupted
from sweeper.execution.plan import plan
from sweeper.execution.runner import DaskClient, Progress, Runner, Watch
from sweeper.experiment.cluster import check_machine
from sweeper.experiment.experiment import Experiment
from sweeper.inputs.errors import SweepError, blamed

if TYPE_CHECKING:
    import xarray as xr

# A partial result is written this often at most, and takes at most this share of the client's time.
_SAVE_SECONDS = 3.0
_SAVE_SHARE = 0.02


class Sweep:
    """A checked and planned experiment. Making one writes nothing. `prune` runs first, if the experiment asks."""

    def __init__(self, experiment: Experiment, folder: Path, prune: Callable[[Sequence[Group], Runner], None]) -> None:
        self.experiment, self.folder, self._prune = experiment, folder, prune
        experiment.check_consent()
        with blamed(experiment.config.where("cluster")):
            check_machine(experiment.cluster)
        self.groups = plan(experiment)
        self.progress = Progress()

    def run(
        self,
        cache: str | Path | None,
        client: "DaskClient | None" = None,
        force: bool = False,
        watch: Watch = lambda _: None,
    ) -> "xr.DataTree":
        from sweeper.results.folder import ResultWriter  # A mistake is reported without xarray's 0.7 s of import.

        writer = ResultWriter(self.folder, self.experiment, self.groups, force)
        saved_cells, next_save = 0, 0.0

        @uninterrupted()
        def save() -> "xr.DataTree":
            nonlocal saved_cells, next_save
            start = time.monotonic()
            tree = writer.save(self.progress)
            took = time.monotonic() - start if saved_cells else 0.0  # The first one also imports libraries.
            saved_cells, next_save = self.progress.simulated, start + max(_SAVE_SECONDS, took / _SAVE_SHARE)
            return tree

        def watch_and_save(progress: Progress) -> None:
            watch(progress)
            if progress.simulated > saved_cells and time.monotonic() >= next_save:
                save()

        with Cache(cache) as store:
            arrays = [group.cells for group in self.groups]
            runner = Runner(arrays, store, self.experiment.cluster, client, watch_and_save)
            self.progress = runner.progress
            try:
                with runner:
                    if self.experiment.prune and runner.tasks:
                        self._prune(self.groups, runner)
                    runner.run()
                return save()
            except BaseException:
                if self.progress.simulated > saved_cells:
                    with suppress(SweepError):
                        save()
                raise
