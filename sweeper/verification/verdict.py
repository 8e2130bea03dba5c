"""What the runs showed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper.verification.calls import Call, Limits
from sweeper.verification.probe import Aborted, Installation, Probe, Seen
from sweeper.verification.process import STALL_SECONDS

# An unusual call that hangs is given up on after this many seconds, and as many times the longest launch so far.
_PATIENCE = 10


class Finding(NamedTuple):
    call: Call
    rule_ranks: int  # More than the call's where a copy of the file let few ranks reach the rule.
    rule: str  # What the file picks, or "default".
    obeyed: bool
    telling: bool  # Whether a run without the file does something else.
    ran: str = ""  # Where the library says.


@dataclass
class Verdict:
    installation: Installation
    limits: Limits
    assumes: frozenset[str]
    findings: list[Finding] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # Aborts, wrong results and what would cause them.
    remarks: list[str] = field(default_factory=list)
    unusual: int = 0  # The unusual calls whose results were checked.
    too_large: int = 0
    has_rules: bool = True
    _aborted: bool = False

    @property
    def passed(self) -> bool:
        told = any(finding.telling for finding in self.findings) or not self.has_rules
        return told and not self.faults and all(finding.obeyed for finding in self.findings)

    def affordable(self, calls: list[Call]) -> list[Call]:
        kept = [call for call in calls if call.buffer <= self.limits.buffer]
        self.too_large += len(calls) - len(kept)
        return kept

    def run(
        self,
        probe: Probe,
        calls: Sequence[Call],
        unusual: Sequence[Call],
        options: Sequence[str],
        variables: Mapping[str, str],
    ) -> dict[Call, Seen] | None:
        """Checks the results under a file. Gives what the plain `calls` did, unless they ended the job."""
        seen = None
        try:
            self._check(seen := probe.run(calls, options, variables))
            if unusual and not self._aborted:  # One is proof enough, and a hang takes long to tell.
                stall = min(_PATIENCE * (1 + probe.seconds), STALL_SECONDS)
                self._check(probe.run(unusual, options, variables, stall))
                self.unusual += len(unusual)
        except Aborted as error:
            self._aborted = True
            self._check(error.seen)
            self.faults.append(str(error))
        return seen

    def _check(self, seen: dict[Call, Seen]) -> None:
        self.faults += [f"{call.described()} gave a wrong result" for call, found in seen.items() if not found.right]
