"""Reading files of measurements, of any kind that we know."""

import gzip
import io
import logging
import zlib
from collections.abc import Sequence
from pathlib import Path

from simcore.algorithms.registry import ROOTED
from simcore.errors import InputError
from simcore.network.files import MAX_BYTES, read_limited
from sweeper.inputs.errors import blamed
from sweeper.inputs.measurements.benchmark_output import read_benchmark_output
from sweeper.inputs.measurements.benchmark_tables import Launch, is_benchmark_output
from sweeper.inputs.measurements.records import Measured, Measurements, Skipped, merged
from sweeper.inputs.measurements.spreadsheet import FORMS, find_header, read_spreadsheet
from sweeper.inputs.wording import count

__all__ = ["Measured", "read_file", "read_files", "read_measured"]

log = logging.getLogger(__name__)

MAX_LINES = 1_000_000
_NO_LAUNCH = Launch()


class _NothingUsable(InputError):
    """A file was understood, but all its lines were skipped. The message gives the reasons."""


def read_measured(path: str | Path) -> list[Measured]:
    """The collective times in a file that can stand for the slowest rank's, with the median for a repeated cell."""
    if not (rows := read_file(path).collectives):
        raise InputError(f"{path} has no times of collectives; the columns are {FORMS}")
    usable = [row for row in rows if not (row.mean and row.collective in ROOTED)]
    if len(usable) < len(rows):
        reason = "a rooted collective's mean over ranks is well below its time; run OSU with -f"
        if not usable:
            raise InputError(f"{path} has no usable measurement: {reason}")
        log.warning("%s: skipped %s: %s", path, count(len(rows) - len(usable), "row"), reason)
    with blamed(str(path)):
        cells = merged(usable)
    slowest = {(cell.contest, cell.algorithm) for cell in cells if not cell.mean}
    return [cell for cell in cells if not (cell.mean and (cell.contest, cell.algorithm) in slowest)]


def read_files(paths: Sequence[Path], within_node: Sequence[Path], launch: Launch) -> Measurements:
    """A file with nothing usable draws a warning, and is an error only if no other has a measurement."""
    measurements, failures = Measurements(), []
    for at, path in enumerate([*paths, *within_node]):
        try:
            measurements.extend(read_file(path, launch, within_node=at >= len(paths)))
        except _NothingUsable as error:
            failures.append(str(error))
    if not measurements:
        raise InputError("; ".join(failures))
    for failure in failures:
        log.warning("Warning: %s", failure)
    return measurements


def read_file(path: str | Path, launch: Launch = _NO_LAUNCH, within_node: bool = False) -> Measurements:
    """`within_node` says that the benchmarks ran on one node."""
    lines, skipped = _lines(Path(path)), Skipped(str(path))
    with blamed(str(path)):
        if is_benchmark_output(lines):
            found = read_benchmark_output(lines, launch, skipped, str(path), within_node)
        elif header := find_header(lines):
            found = read_spreadsheet(lines, *header, skipped, within_node)
        else:
            raise InputError(f"found no OSU or IMB table, and no CSV header; the columns are {FORMS}")
    if not found:
        raise _NothingUsable(f"{path} has no usable measurement: {skipped or 'its table has no rows'}")
    skipped.report()
    return found


def _lines(path: Path) -> list[str]:
    content = read_limited(path, "measurements")
    if path.suffix.lower() == ".gz":
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot unpack {path}: {error}; copy it again") from None
    if b"\0" in content[:4096]:
        raise InputError(f"{path} is a workbook, UTF-16 or no text at all; save it as CSV or plain text in UTF-8")
    lines = content.decode("utf-8-sig", errors="replace").splitlines(keepends=True)
    if len(content) > MAX_BYTES or len(lines) > MAX_LINES:
        raise InputError(f"{path} is past the limit of {MAX_LINES:,} lines and {MAX_BYTES >> 20} MiB; keep a part")
    return lines
