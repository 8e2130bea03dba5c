"""Builds probe.c against an installed library, and runs calls through it."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from sweeper.inputs.errors import SweepError
from sweeper.libraries.checks import Call, Observed, Seen
from sweeper.libraries.launching import Launch
from sweeper.verification.installation import STALL_SECONDS, Installation, cause, run_process

_SOURCES = Path(__file__).parent


class Aborted(Exception):
    """The job crashed or hung. The message names the call and quotes the library."""

    def __init__(self, message: str, seen: Observed) -> None:
        super().__init__(message)
        self.seen = seen  # The calls before it.


class Probe:
    def __init__(
        self, installation: Installation, folder: Path, ranks: int, hooks: Path, defines: Mapping[str, str]
    ) -> None:
        self.installation, self.folder, self.ranks = installation, folder, ranks
        self.seconds = 0.0  # Of the longest launch that ran to its end.
        self._program = folder / "probe"
        sources = [_SOURCES / "probe.c", _SOURCES / "buffers.c", hooks]
        flags = ["-rdynamic", f"-I{_SOURCES}", *(f"-D{name}={value}" for name, value in defines.items())]
        installation.build(sources, self._program, flags)

    def run(self, calls: Sequence[Call], launch: Launch, stall: float = STALL_SECONDS) -> Observed:
        script, out = self.folder / "script", self.folder / "out"
        script.write_text("".join(" ".join(map(_word, call)) + "\n" for call in calls))
        files = [out.with_suffix(f".{rank}") for rank in range(self.ranks)]
        error = out.with_suffix(".error")
        for file in [*files, error]:
            file.write_text("")
        start = time.monotonic()
        status, output = run_process(
            [self.installation.launcher, *launch.options, "-n", str(self.ranks), self._program, script, out],
            launch.variables,
            progress=lambda: sum(file.stat().st_size for file in files),
            failed=lambda: error.stat().st_size > 0,
            stall=stall,
        )
        lines = [file.read_text().split("\n")[:-1] for file in files]
        finished, how = min(map(len, lines)) - 1, f"hung for {stall:.0f} s" if status is None else "aborted"
        seen = {}
        for at, call in enumerate(calls[: max(finished, 0)], 1):
            words = [rank[at].split() for rank in lines[: call.ranks]]
            seen[call] = Seen(tuple(tuple(rank[:-1]) for rank in words), all(rank[-1] == "right" for rank in words))
        if reported := error.read_text(errors="replace"):
            index, _, output = reported.partition(" ")
            finished, how = int(index), "aborted"
        if reported or finished < len(calls) or status != 0:
            in_a_call = 0 <= finished < len(calls)
            where = f"in {calls[finished].described()}" if in_a_call else "outside the calls under test"
            raise Aborted(f"the job {how} {where}: {cause(output)}", seen)
        self.seconds = max(self.seconds, time.monotonic() - start)
        return seen

    def control(self, calls: Sequence[Call], launch: Launch) -> Observed:
        """Runs calls without the file, so a failure is the installation's fault."""
        try:
            return self.run(calls, launch)
        except Aborted as error:
            raise SweepError(f"even without the file, {error}; check {self.installation.launcher}") from None


def _word(field: object) -> str:
    return str(int(field) if isinstance(field, bool) else field)
