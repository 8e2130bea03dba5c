"""Builds probe.c against an installed library, and runs calls through it on faked nodes."""

import time
from collections.abc import Sequence
from pathlib import Path

from sweeper.inputs.errors import SweepError
from sweeper.libraries.checks import Call, FileCheck, Job, Observed, Seen
from sweeper.libraries.launching import Launch
from sweeper.verification.installation import STALL_SECONDS, Installation, cause, run_process
from sweeper.verification.nodes import faked

_SOURCES = Path(__file__).parent


class Aborted(Exception):
    """The job crashed or hung. The message names the call and quotes the library."""

    def __init__(self, message: str, seen: Observed, call: Call | None, hung: bool) -> None:
        super().__init__(message)
        self.seen = seen  # The calls before it.
        self.call, self.hung = call, hung


class Probe:
    def __init__(self, installation: Installation, job: Job, check: FileCheck) -> None:
        self.installation, self._job, self._rehearsals = installation, job, check.rehearsals
        self.seconds = 0.0  # Of the longest launch that ran to its end.
        self._program = job.folder / "probe"
        flags = ["-rdynamic", f"-I{_SOURCES}", *(f"-D{name}={value}" for name, value in check.defines.items())]
        installation.build([_SOURCES / "probe.c", _SOURCES / "buffers.c", *check.hooks], self._program, flags)
        self._launch = faked(installation, job.nodes, job.folder).plus(check.watching)
        shapes = [(ranks, spread) for ranks in range(2, job.ranks + 1) for spread in job.spreads(ranks)]
        self._members = {shape: job.members(*shape) for shape in shapes}

    def run(
        self, watched: Sequence[Call], launch: Launch, stall: float = STALL_SECONDS, unwatched: Sequence[Call] = ()
    ) -> Observed:
        """Makes the calls. Of the `unwatched` ones, which come last, only the results are checked."""
        script, out = self._job.folder / "script", self._job.folder / "out"
        rehearsals = dict.fromkeys(watched, self._rehearsals)
        calls = [*dict.fromkeys([*watched, *unwatched])]
        script.write_text(self._script({call: rehearsals.get(call, 0) for call in calls}))
        files = [out.with_suffix(f".{rank}") for rank in range(self._job.ranks)]
        error = out.with_suffix(".error")
        for file in [*files, error]:
            file.write_text("")
        start, launch = time.monotonic(), self._launch.plus(launch)
        status, output = run_process(
            [self.installation.launcher, *launch.options, self._program, script, out],
            launch.variables,
            progress=lambda: sum(file.stat().st_size for file in files),
            failed=lambda: error.stat().st_size > 0,
            stall=stall,
        )
        lines = [file.read_text().split("\n")[:-1] for file in files]
        finished, how = min(map(len, lines)) - 1, f"hung for {stall:.0f} s" if status is None else "aborted"
        seen = {}
        for at, call in enumerate(calls[: max(finished, 0)], 1):
            words = [lines[rank][at].split() for rank in self._members[call.ranks, call.spread]]
            seen[call] = Seen(tuple(tuple(rank[:-1]) for rank in words), all(rank[-1] == "right" for rank in words))
        if reported := error.read_text(errors="replace"):
            index, _, output = reported.partition(" ")
            finished, how = int(index), "aborted"
        if reported or finished < len(calls) or status != 0:
            last = calls[finished] if 0 <= finished < len(calls) else None
            where = f"in {last.described()}" if last else "outside the calls under test"
            raise Aborted(f"the job {how} {where}: {cause(output)}", seen, last, status is None and not reported)
        self.seconds = max(self.seconds, time.monotonic() - start)
        return seen

    def control(self, calls: Sequence[Call], launch: Launch) -> Observed:
        """Runs calls without the file, so a failure is the installation's fault."""
        try:
            return self.run(calls, launch)
        except Aborted as error:
            raise SweepError(f"even without the file, {error}; check {self.installation.launcher}") from None

    def _script(self, rehearsals: dict[Call, int]) -> str:
        shapes = list(self._members)
        lines: list[Sequence[object]] = [[len(shapes)], [sum(1 << rank for rank in m) for m in self._members.values()]]
        lines += [[times, shapes.index((call.ranks, call.spread)), *call] for call, times in rehearsals.items()]
        return "".join(" ".join(map(_word, line)) + "\n" for line in lines)


def _word(field: object) -> str:
    return str(int(field) if isinstance(field, bool) else field)
