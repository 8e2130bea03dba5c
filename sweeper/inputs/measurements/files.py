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
from sweeper.inputs.measurements.spreadsheet import COLUMNS, FORMS, read_spreadsheet
from sweeper.inputs.wording import count

log = logging.getLogger(__name__)

MAX_LINES = 1_000_000


def read_measured(*paths: str | Path) -> list[Measured]:
    """One time for each cell in the files: the slowest rank's, or else the mean over ranks where there is no root."""
    path = ", ".join(map(str, paths))
    if not (rows := read_files(list(map(Path, paths))).collectives):
        raise InputError(f"{path} has no times of collectives; the columns are {FORMS}")
    usable = [row for row in rows if not (row.mean and row.collective in ROOTED)]
    if len(usable) < len(rows):
        reason = "a rooted collective's mean over ranks is well below its time; run OSU with -f"
        if not usable:
            raise InputError(f"{path} has no usable measurement: {reason}")
        log.warning("%s: skipped %s: %s", path, count(len(rows) - len(usable), "row"), reason)
    with blamed(path):
        cells = merged(usable)
    slowest = {(cell.call, cell.algorithm) for cell in cells if not cell.mean}
    return [cell for cell in cells if not (cell.mean and (cell.call, cell.algorithm) in slowest)]


def read_files(
    paths: Sequence[Path], within_node: Sequence[Path] = (), launch: Launch | None = None, means: bool = False
) -> Measurements:
    """The benchmarks of the files `within_node` ran on one node. It is an error if no file has a measurement.

    `means` says that the times of collectives in CSV are means over ranks.
    """
    found, failures = Measurements(), []
    for at, path in enumerate([*paths, *within_node]):
        lines, skipped, before, one_node = _lines(path), Skipped(), len(found), at >= len(paths)
        with blamed(str(path)):
            if is_benchmark_output(lines):
                for assumption in read_benchmark_output(lines, found, skipped, launch or Launch(), one_node):
                    log.warning("%s: taken as %s", path, assumption)
            elif header := COLUMNS.find_header(lines):
                read_spreadsheet(lines, found, skipped, *header, one_node, means)
            else:
                raise InputError(f"found no OSU or IMB table, and no CSV header; the columns are {FORMS}")
        if len(found) > before:
            for message in skipped.messages():
                log.warning("%s: %s", path, message)
        else:
            reasons = "; ".join(skipped.messages()) or "its table has no rows"
            failures.append(f"{path} has no usable measurement: {reasons}")
    if not found:
        raise InputError("; ".join(failures))
    for failure in failures:
        log.warning("Warning: %s", failure)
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
