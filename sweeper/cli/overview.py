"""Until run is merged."""

from pathlib import Path

from sweeper.cli.terminal import show
from sweeper.reporting.text.overview import overview


def print_overview(folder: Path, cache: Path) -> None:
    show(overview(folder, cache))
