"""Timing a file's calls in the user's allocation, with the files and without."""

import re
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from simcore.errors import InputError
from sweeper.inputs.errors import SweepError
from sweeper.inputs.wording import count, duration
from sweeper.libraries.checks import COLLECTIVES, SIZES, Call, FileCheck, Job, Rival
from sweeper.libraries.header import Header
from sweeper.libraries.launching import Nodes
from sweeper.libraries.table import ENDLESS
from sweeper.verification.installation import STALL_SECONDS, Installation, cause, run_process
from sweeper.verification.opening import open_file

# If the files change nothing, all their launches are the slower ones in 1 of 252 cases.
LAUNCHES = 5
_ELEMENT = 8
_BUFFER = attrgetter("buffer")
_LADDER = [_ELEMENT << 2 * step for step in range(14)]
_MOST_SIZES = 32  # Of one collective.


class Allocation(NamedTuple):
    """What the user says about the job. None is as the file's header says, or as many nodes as there are."""

    nodes: int | None
    ranks_per_node: int | None
    launcher: Sequence[str]  # A whole command, or options for the library's own launcher.


class Gain(NamedTuple):
    """One time over another: of the launches' medians, and the least and the most that any two launches give."""

    median: float
    least: float
    most: float

    @classmethod
    def of(cls, before: Sequence[float], after: Sequence[float]) -> "Gain":
        median = statistics.median(before) / statistics.median(after)
        return cls(median, min(before) / max(after), max(before) / min(after))


class TimedCall(NamedTuple):
    """Its seconds in each launch."""

    collective: str
    size: int
    ruled: bool
    predicted: float | None
    plain: Sequence[float]
    tuned: Sequence[float]
    overridden: Sequence[float] = ()  # With the files, and the rivals behind them.

    @property
    def gain(self) -> Gain:
        return Gain.of(self.plain, self.tuned)


def mean_of(calls: Sequence[TimedCall]) -> TimedCall:
    """The geometric mean in each launch. It has a prediction only if every call has one."""
    variants = zip(*((call.plain, call.tuned, call.overridden) for call in calls), strict=True)
    times = [[statistics.geometric_mean(launch) for launch in zip(*rows, strict=True)] for rows in variants]
    predicted = [call.predicted for call in calls if call.predicted]
    mean = statistics.geometric_mean(predicted) if len(predicted) == len(calls) else None
    return TimedCall("", 0, True, mean, *times)


@dataclass
class Timings:
    file: Path
    installation: Installation
    nodes: Nodes
    calls: list[TimedCall]
    rivals: Sequence[Rival]
    remarks: list[str]
    too_large: int
    too_late: int

    @property
    def ruled(self) -> list[TimedCall]:
        return [call for call in self.calls if call.ruled]

    @property
    def gain(self) -> Gain:
        """The geometric mean over the ruled calls."""
        return mean_of(self.ruled).gain

    @property
    def slower(self) -> list[TimedCall]:
        """The ruled calls that took longer in every launch with the files than in any launch without."""
        return [call for call in self.ruled if call.gain.most < 1]

    @property
    def passed(self) -> bool:
        return not self.slower

    @property
    def override_pays(self) -> bool:
        """Whether putting the rivals behind the files is faster beyond the spread, and no call is slower for it."""
        if not self.rivals or self.too_late:
            return False
        mean = mean_of(self.ruled)
        faster = Gain.of([*mean.plain, *mean.tuned], mean.overridden).least > 1
        return faster and all(Gain.of(call.plain, call.overridden).most >= 1 for call in self.calls)


class _Timer:
    def __init__(self, installation: Installation, folder: Path, seconds: float) -> None:
        self._program, self._end = folder / "timer", time.monotonic() + seconds
        installation.build([Path(__file__).with_name("timer.c")], self._program)

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def run(self, launcher: Sequence[str], variables: Mapping[str, str], words: Sequence[object]) -> str:
        limit = self.left + STALL_SECONDS
        try:
            status, output = run_process([*launcher, self._program, *map(str, words)], variables, stall=limit)
        except OSError as error:
            raise InputError(f"cannot start {launcher[0]}: {error.strerror}; check `launcher=`") from None
        if status is None:
            raise SweepError(f"a launch was stopped after {duration(limit)}; lower `max_buffer=`, or raise `max_time=`")
        if status != 0 or "collsweep node" not in output:
            raise SweepError(f"{' '.join(launcher)} failed{' under the files' if variables else ''}: {cause(output)}")
        return output

    def nodes(self, launcher: Sequence[str], files: Sequence[Path] = ()) -> Nodes:
        """Where the launcher puts the ranks. Each must be able to read the files."""
        output = self.run(launcher, {}, [0, *files])
        if unseen := re.search(r"collsweep unseen (\d+)", output):
            raise InputError(f"some nodes cannot read {files[int(unseen[1])]}; put it on a file system that all share")
        firsts = re.findall(r"collsweep node (\d+)", output)
        return Nodes(tuple(Counter(firsts).values()), cyclic=firsts != sorted(firsts, key=int))

    def times(
        self, launcher: Sequence[str], variables: Mapping[str, str], calls: Sequence[Call], seconds: float
    ) -> dict[Call, float]:
        """The calls that there was time for."""
        named = {f"{call.collective}:{call.size}": call for call in calls}
        output = self.run(launcher, variables, [seconds, *named])
        found = re.findall(r"collsweep time (\S+) (\S+)", output)
        return {named[name]: max(float(text), 1e-9) for name, text in found}


def time_file(path: Path, allocation: Allocation, buffer: int, seconds: float) -> Timings:
    """`buffer` limits a call's memory in a rank, and `seconds` the time of all launches."""
    opened = open_file(path)
    try:  # Unlike the temporary folder, the working one is seen by all nodes.
        scratch = tempfile.TemporaryDirectory(prefix=".collsweep-", dir=Path.cwd())
    except OSError as error:
        raise InputError(f"cannot write here ({error.strerror}); change to a folder that all nodes share") from None
    with scratch as folder:
        timer = _Timer(opened.installation, Path(folder), seconds)
        launcher = _launcher(opened.installation, opened.header, allocation, timer)
        nodes = timer.nodes(launcher, [path.absolute()])
        check = opened.check(Job(opened.installation.version, nodes, Path(folder)))
        if check.misfits:
            raise InputError(check.misfits[0])
        predicted = _predicted(opened.header, nodes)
        ruled = [call for name in COLLECTIVES for call in _ruled(check, name, nodes.ranks, predicted.get(name, {}))]
        if not (affordable := [call for call in ruled if call.buffer <= buffer]):
            fix = "raise `max_buffer=`" if ruled else "choose another layout with `nodes=` and `ranks_per_node=`"
            raise InputError(f"{path} has no rule to time on {count(nodes.ranks, 'rank')}; {fix}")
        variants = [{}, check.loading(path).variables]
        others: list[Call] = []
        if check.rivals:  # The override also changes the calls without a rule.
            variants.append({**variants[1], **{k: v for rival in check.rivals for k, v in rival.override.items()}})
            others = [call for call in _typical(nodes.ranks) if check.pick(call) is None and call.buffer <= buffer]
        times = _alternate(timer, launcher, variants, [*sorted(affordable, key=_BUFFER), *sorted(others, key=_BUFFER)])
    calls = [
        TimedCall(call.collective, call.size, call in ruled, predicted.get(call.collective, {}).get(call.size), *rows)
        for call, rows in sorted(times.items())
    ]
    if not any(call.ruled for call in calls):
        raise SweepError(f"{duration(seconds)} were too short for {LAUNCHES} launches of each kind; raise `max_time=`")
    remarks = [*check.remarks, *_unlike(opened.header, nodes)]
    skipped = len(ruled) - len(affordable), len(affordable) + len(others) - len(calls)
    return Timings(path, opened.installation, nodes, calls, check.rivals, remarks, *skipped)


def _launcher(installation: Installation, header: Header, allocation: Allocation, timer: _Timer) -> Sequence[str]:
    words, placing = allocation.launcher, installation.library.placing
    if words and not words[0].startswith("-"):
        if allocation.nodes or allocation.ranks_per_node:
            raise InputError("a whole `launcher=` sets the layout; leave out `nodes=` and `ranks_per_node=`")
        return words
    if not (per_node := allocation.ranks_per_node or max(header.ranks_per_node, default=0)):
        raise InputError("the file's header has no layout; add `ranks_per_node=`")
    own = [str(installation.launcher), *words]
    nodes = allocation.nodes or len(timer.nodes([*own, *placing(1)]).counts)
    if nodes == 1 and not allocation.nodes:
        raise InputError("the launcher found one node; run this in an allocation, or name the hosts in `launcher=`")
    return [*own, "-n", str(nodes * per_node), *placing(per_node, header.cyclic)]


def _predicted(header: Header, nodes: Nodes) -> dict[str, Mapping[int, float]]:
    layout = len(nodes.counts), nodes.counts[0]
    known = {name: gains for (name, *where), gains in header.predicted.items() if tuple(where) == layout}
    return {} if _unlike(header, nodes) else known


def _unlike(header: Header, nodes: Nodes) -> list[str]:
    """A sentence if the job is not laid out as the table's were."""
    mapped = nodes.counts[0] == 1 or nodes.cyclic == header.cyclic
    if not header.ranks_per_node or (len({*nodes.counts}) == 1 and nodes.counts[0] in header.ranks_per_node and mapped):
        return []
    per_node, placements = (" or ".join(map(str, values)) for values in (header.ranks_per_node, header.placements))
    return [f"The table is for another layout: ranks per node {per_node}, placement {placements}."]


def _ruled(check: FileCheck, collective: str, ranks: int, predicted: Mapping[int, float]) -> list[Call]:
    """The sizes with a prediction, or else a ladder of sizes, and the least size of each range that those miss."""
    starts = sorted({0, *check.thresholds(collective, ranks)})
    usual = [0] if collective == "barrier" else sorted(predicted) or _LADDER
    sizes = []
    for first, stop in zip(starts, [*starts[1:], ENDLESS], strict=True):
        whole = max(-(-first // _ELEMENT), 1) * _ELEMENT
        least = [whole] if whole < stop and collective != "barrier" else []
        sizes += [size for size in usual if first <= size < stop] or least
    calls = [call for size in sizes if check.pick(call := Call(collective, ranks, size)) is not None]
    return calls[:: -(-len(calls) // _MOST_SIZES) or 1]


def _typical(ranks: int) -> Iterator[Call]:
    yield from (Call(name, ranks, size) for name in COLLECTIVES for size in ([0] if name == "barrier" else SIZES))


def _alternate(
    timer: _Timer, launcher: Sequence[str], variants: Sequence[Mapping[str, str]], calls: Sequence[Call]
) -> dict[Call, list[list[float]]]:
    """Each call's times under each variant. The last calls are dropped if a launch has no time for them."""
    times: dict[Call, list[list[float]]] = {call: [[] for _ in variants] for call in calls}
    # Every other round is backwards, so that a drift of the machine favours none.
    order = [at for turn in range(LAUNCHES) for at in range(len(variants))[:: -1 if turn % 2 else 1]]
    least = timer.left / len(order) / 2  # Or a few slow starts would leave the last launch no time, and void all.
    for done, at in enumerate(order):
        if times:
            found = timer.times(launcher, variants[at], list(times), max(timer.left / (len(order) - done), least))
            times = {call: times[call] for call in found}
            for call, seconds in found.items():
                times[call][at].append(seconds)
    return times
