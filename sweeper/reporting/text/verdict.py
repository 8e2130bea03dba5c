"""A verdict as text for people."""

from simcore.labels import Label
from simcore.units import format_size
from sweeper.inputs.wording import count, version_text
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.checks import Finding
from sweeper.reporting.text.layout import Printable, columns, paragraphs
from sweeper.verification.verdict import Verdict

_SHOWN = 6


class Verification(Printable, Verdict):
    """It is true if the file passed."""

    def __bool__(self) -> bool:
        return self.passed

    def text(self, verbose: bool = False) -> str:
        """`verbose` gives a line for each call."""
        file, installed = self.file, self.installation
        library = f"{installed.library.title} {version_text(installed.version)}"
        findings = sorted(
            self.findings, key=lambda finding: (finding.call.collective, finding.rule_ranks, finding.call)
        )
        lines = [f"Assumed, and not tried otherwise: {ASSUMPTIONS[name]}." for name in sorted(self.assumes)]
        lines += self.remarks
        if any(finding.rule_ranks != finding.call.ranks for finding in findings):
            lines.append(
                f"Rules for more than {self.limits.ranks} ranks ran on fewer, in copies of the file; see `ranks=`."
            )
        if self.too_large:
            limit = format_size(self.limits.buffer)
            lines.append(f"Skipped {count(self.too_large, 'call')} of more than {limit} a rank; see `max_buffer=`.")
        faults = self.faults + [
            f"{finding.call.described()} ran {finding.ran}, but the file says {finding.rule}"
            for finding in findings
            if not finding.obeyed
        ]
        lines += [f"Fault: {fault.removesuffix('.')}." for fault in faults[:_SHOWN]]
        if len(faults) > _SHOWN:
            lines.append(f"And {len(faults) - _SHOWN:,} more.")
        if faults:
            lines.append(f"Failed: {library} was not seen to obey {file} with right results.")
        elif not self.has_rules:
            lines.append(f"Passed: {library} runs under {file}, which has no rules and changes nothing.")
        elif self.passed:
            lines.append(
                f"Passed: {library} loads and obeys {file}. All results were right, "
                f"also in {count(self.unusual, 'call')} with unusual datatypes, operations or buffers."
            )
        else:
            lines.append(
                f"Not confirmed: in every call that was tried, {file} picks what {library} picks anyway; "
                "raise `ranks=` or `max_buffer=`."
            )
        listed = [_calls(findings) if verbose else _counts(findings), ""] if findings else []
        return "\n".join([*listed, paragraphs(lines)])

    __str__ = text


def _counts(findings: list[Finding]) -> str:
    rows: list[list[object]] = [["collective", "calls", "obeyed", "unlike the default"]]
    for collective in dict.fromkeys(finding.call.collective for finding in findings):
        made = [finding for finding in findings if finding.call.collective == collective]
        obeyed = [finding for finding in made if finding.obeyed]
        rows.append([collective, len(made), len(obeyed), sum(finding.unlike_default for finding in obeyed)])
    return columns(rows, right=(1, 2, 3))


def _calls(findings: list[Finding]) -> str:
    rows: list[list[object]] = [["collective", "ranks", "bytes", "ran", ""]]
    for call, rule_ranks, _, obeyed, unlike_default, ran in findings:
        ranks = f"{call.ranks} for {rule_ranks}" if rule_ranks != call.ranks else call.ranks
        mark = "FAULT" if not obeyed else "tuned" if unlike_default else ""
        rows.append([call.collective, ranks, call.size, ran.removeprefix(f"{Label(ran).family}."), mark])
    return columns(rows, right=(1, 2))
