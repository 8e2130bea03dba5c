"""Running calls under a tuning file, and what they showed."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from simcore.errors import InputError
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import read_file
from sweeper.inputs.json_file import decode
from sweeper.libraries.assumptions import assumed, explained, stated_assumptions
from sweeper.libraries.checks import TYPICAL_SIZE, Call, FileCheck, Finding, Job, Made, Observed, Trial
from sweeper.libraries.policy import without_unsafe
from sweeper.libraries.registry import LIBRARIES, WITH_FILES
from sweeper.libraries.table_file import read_table
from sweeper.verification.installation import STALL_SECONDS, Installation, find_installation
from sweeper.verification.probe import Aborted, Probe
from sweeper.verification.unusual import unusual_calls

# An unusual call counts as hung after this many seconds, plus this many times the longest launch so far.
_PATIENCE = 10


class Limits(NamedTuple):
    ranks: int
    buffer: int


@dataclass
class Verdict:
    file: Path
    installation: Installation
    limits: Limits
    assumes: frozenset[str]
    has_rules: bool
    remarks: Sequence[str]
    faults: list[str]  # Aborts, wrong results and what would cause them.
    findings: list[Finding] = field(default_factory=list)
    unusual: int = 0  # The unusual calls whose results were checked.
    too_large: int = 0

    @property
    def passed(self) -> bool:
        shown = any(finding.unlike_default for finding in self.findings) or not self.has_rules
        return shown and not self.faults and all(finding.obeyed for finding in self.findings)


def verify_file(path: Path, limits: Limits, commutative: bool | None = None, uniform_types: bool = False) -> Verdict:
    """Runs the installed library under the file. Calls that the user's promises or the file's rule out are not made."""
    content = read_file(path)
    with blamed(str(path)):
        text = decode(content)
    for library in LIBRARIES.values():
        if start := library.check_of(path, text):
            break
    else:
        library = WITH_FILES.get(read_table(path).library) or next(iter(WITH_FILES.values()))
        raise InputError(f"no library loads {path}; convert it by `select`, with `format={library.name!r}`")
    installation = find_installation(library)
    with tempfile.TemporaryDirectory(prefix="collsweep-") as folder:
        check = start(Job(installation.version, limits.ranks, Path(folder)))
        assumes = assumed(commutative, uniform_types, check.table.assumes | stated_assumptions(text))
        # Only a sample of calls is made, so a rule that is known to break other calls is a fault too.
        _, unsafe = without_unsafe(replace(check.table, assumes=assumes), installation.version)
        faults = [*check.misfits, *explained(unsafe)]
        verdict = Verdict(path, installation, limits, assumes, check.has_rules, check.remarks, faults)
        if check.can_run:
            _run(check, Probe(installation, Path(folder), limits.ranks, check.hooks, check.defines), verdict)
    return verdict


def _run(check: FileCheck, probe: Probe, verdict: Verdict) -> None:
    trials = _affordable(check, verdict)
    defaults = probe.control(sorted({call for trial in trials for call in trial.calls}), check.launch(None))
    if not (visible := any(any(seen.notes) for seen in defaults.values())):
        title = verdict.installation.library.title
        verdict.faults.append(f"this build of {title} hides what it runs, so only the results could be checked")
    made: list[Made] = []
    aborted = False
    for trial in trials:
        unusual = unusual_calls(trial.calls, trial.pick, verdict.assumes, verdict.limits.buffer)
        try:
            seen = probe.run(trial.calls, check.launch(trial.path))
            made += [(trial, call, seen[call], defaults[call]) for call in trial.calls]
            verdict.faults += _wrong(seen)
            if unusual and not aborted:  # One abort fails the file, and each hang takes long to detect.
                stall = min(_PATIENCE * (1 + probe.seconds), STALL_SECONDS)
                verdict.faults += _wrong(probe.run(unusual, check.launch(trial.path), stall))
                verdict.unusual += len(unusual)
        except Aborted as error:
            aborted = True
            verdict.faults += [*_wrong(error.seen), str(error)]
    if visible:
        verdict.findings += check.findings(made, probe.control)


def _affordable(check: FileCheck, verdict: Verdict) -> list[Trial]:
    """The trials without the calls that are too large. The file itself gets one call even so, to show that it loads."""
    trials: list[Trial] = []
    for trial in check.trials():
        calls = [call for call in trial.calls if call.buffer <= verdict.limits.buffer]
        verdict.too_large += len(trial.calls) - len(calls)
        if calls or not trials:
            trials.append(trial._replace(calls=calls or [Call("allreduce", verdict.limits.ranks, TYPICAL_SIZE)]))
    return trials


def _wrong(observed: Observed) -> list[str]:
    return [f"{call.described()} gave a wrong result" for call, seen in observed.items() if not seen.right]
