"""Running calls under a tuning file, and what they showed."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from sweeper.libraries.assumptions import assumed, explained
from sweeper.libraries.checks import NO_RULE, Call, FileCheck, Finding, Job, Made, Observed, Trial
from sweeper.libraries.header import Header
from sweeper.libraries.launching import Launch, Nodes
from sweeper.libraries.library import Library
from sweeper.libraries.policy import without_unsafe
from sweeper.verification.installation import STALL_SECONDS, Installation
from sweeper.verification.opening import open_file
from sweeper.verification.probe import Aborted, Probe
from sweeper.verification.unusual import unusual_calls

# Under a file, a call counts as hung after this many seconds, plus this many times the whole plain run.
_PATIENCE = 10


class Limits(NamedTuple):
    ranks: int
    buffer: int


@dataclass
class Verdict:
    file: Path
    installation: Installation
    limits: Limits
    nodes: Nodes
    assumes: frozenset[str]
    has_rules: bool
    remarks: Sequence[str]
    faults: list[str]  # Aborts, wrong results and what would cause them.
    findings: list[Finding] = field(default_factory=list)
    unusual: int = 0  # The unusual calls whose results were checked.
    too_large: int = 0
    always_wrong: list[Call] = field(default_factory=list)  # Unusual calls that fail without the files too.

    @property
    def passed(self) -> bool:
        shown = any(found.unlike_default and found.rule != NO_RULE for found in self.findings) or not self.has_rules
        return shown and not self.faults and all(finding.obeyed for finding in self.findings)


def verify_file(path: Path, limits: Limits, commutative: bool | None = None, uniform_types: bool = False) -> Verdict:
    """Runs the installed library under the file. Calls that the user's promises or the file's rule out are not made."""
    opened = open_file(path)
    installation = opened.installation
    with tempfile.TemporaryDirectory(prefix="collsweep-") as folder:
        nodes = _nodes_like(opened.header, limits.ranks, installation.library)
        job = Job(installation.version, nodes, Path(folder))
        check = opened.check(job)
        assumes = assumed(commutative, uniform_types, check.table.assumes | opened.assumes)
        # Only a sample of calls is made, so a rule that is known to break other calls is a fault too.
        _, unsafe = without_unsafe(replace(check.table, assumes=assumes), installation.version)
        faults = [*check.misfits, *explained(unsafe)]
        faults += [
            f"{rival.name} outranks the files here, and keeps the ruled calls that it supports. It is not simulated; "
            "`time=True` measures whether overriding it pays"
            for rival in check.rivals
        ]
        verdict = Verdict(path, installation, limits, nodes, assumes, check.has_rules, check.remarks, faults)
        if check.can_run:
            _run(check, Probe(installation, job, check), verdict)
    return verdict


def _nodes_like(header: Header, ranks: int, library: Library) -> Nodes:
    """One rank a node if the table is for that alone, and else as many equal nodes as each has ranks, or fewer."""
    if set(header.ranks_per_node) == {1} and library.shows_network():
        return Nodes((1,) * ranks)
    nodes = max((nodes for nodes in range(2, math.isqrt(ranks) + 1) if ranks % nodes == 0), default=2)
    return Nodes.even(ranks, nodes, header.cyclic)


def _run(check: FileCheck, probe: Probe, verdict: Verdict) -> None:
    trials = _affordable(check, verdict)
    plain = probe.control(sorted({call for trial in trials for call in trial.calls}), Launch())
    if not (visible := any(any(seen.notes) for seen in plain.values())):
        title = verdict.installation.library.title
        verdict.faults.append(f"this build of {title} hides what it runs, so only the results could be checked")
    stall = min(_PATIENCE * (1 + probe.seconds), STALL_SECONDS)
    made: list[Made] = []
    abort = None
    for trial in trials:
        unusual = unusual_calls(trial.calls, trial.pick, verdict.assumes, verdict.limits.buffer)
        seen, abort = _attempt(probe, trial.calls, unusual, check.loading(trial.path), stall, verdict)
        made += [(trial, call, seen[call], plain[call]) for call in trial.calls if call in seen]
        verdict.unusual += sum(call in seen for call in unusual)
        verdict.faults += [f"{call.described()} gave a wrong result" for call in seen if not seen[call].right]
        if abort:  # One abort fails the file, and each hang takes long to detect.
            verdict.faults.append(str(abort))
            break
    if check.as_deployed and not abort:
        deployed = [check.loading(trial.path).plus(check.as_deployed) for trial in trials[:2]]
        aborts = [_caught(probe, (), launch, stall, ())[1] for launch in deployed]
        verdict.faults += [str(abort) for abort in aborts if abort][:1]
    if visible:
        verdict.findings += check.findings(made, probe.control)


def _attempt(
    probe: Probe, calls: Sequence[Call], unusual: Sequence[Call], launch: Launch, stall: float, verdict: Verdict
) -> tuple[Observed, Aborted | None]:
    """Leaves out each kind of unusual call that the library gets wrong in a plain run too."""
    while True:
        excused = {(call.collective, call.datatype) for call in verdict.always_wrong}
        unusual = [call for call in unusual if (call.collective, call.datatype) not in excused]
        seen, abort = _caught(probe, calls, launch, stall, unusual)
        if abort and abort.hung and abort.call not in unusual and stall < STALL_SECONDS:
            stall = STALL_SECONDS  # Only unusual calls are likely to hang, so the host may just be busy.
            continue
        failed = [*(call for call in seen if not seen[call].right), *([abort.call] if abort and abort.call else [])]
        if not failed or failed[0] not in unusual:
            return seen, abort
        plain, aborted = _caught(probe, failed[:1], Launch(), stall, ())
        if not aborted and plain[failed[0]].right:
            return seen, abort
        verdict.always_wrong.append(failed[0])


def _caught(
    probe: Probe, calls: Sequence[Call], launch: Launch, stall: float, unusual: Sequence[Call]
) -> tuple[Observed, Aborted | None]:
    try:
        return probe.run(calls, launch, stall, unusual), None
    except Aborted as error:
        return error.seen, error


def _affordable(check: FileCheck, verdict: Verdict) -> list[Trial]:
    """The trials without the calls that are too large."""
    trials: list[Trial] = []
    for trial in check.trials():
        calls = [call for call in trial.calls if call.buffer <= verdict.limits.buffer]
        verdict.too_large += len(trial.calls) - len(calls)
        if calls:
            trials.append(trial._replace(calls=calls))
    return trials
