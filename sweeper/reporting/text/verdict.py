"""A verdict as text for people."""

from simcore.labels import Label
from simcore.units import format_size
from sweeper.inputs.wording import count, version_text
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.checks import NO_RULE, Finding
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
        lines = [self._layout()]
        lines += [f"Assumed, and not tried otherwise: {ASSUMPTIONS[name]}." for name in sorted(self.assumes)]
        lines += self.remarks
        if any(finding.rule_ranks != finding.call.ranks for finding in findings):
            lines.append(
                f"Rules for more than {self.limits.ranks} ranks ran on fewer, in copies of the file; see `ranks=`."
            )
        if self.too_large:
            limit = format_size(self.limits.buffer)
            lines.append(f"Skipped {count(self.too_large, 'call')} of more than {limit} a rank; see `max_buffer=`.")
        lines += [
            f"{library} fails {call.described()} in a plain run too, so that datatype was not tried further."
            for call in self.always_wrong
        ]
        if stepped := [found.call for found in findings if _in_steps(found)]:
            lines.append(
                f"Rules also reached the steps of {count(len(stepped), 'call')} without a rule, such as "
                f"{stepped[0].described()}. A rule cannot tell a step from a call of as many ranks."
            )
        faults = self.faults + [_fault(finding) for finding in findings if not finding.obeyed]
        lines += [f"Fault: {fault.removesuffix('.')}." for fault in faults[:_SHOWN]]
        if len(faults) > _SHOWN:
            lines.append(f"And {len(faults) - _SHOWN:,} more.")
        if faults:
            lines.append(f"Failed: {library} was not seen to obey {file} with right results.")
        elif not self.has_rules:
            lines.append(f"Passed: {library} runs under {file}, which has no rules and changes nothing.")
        elif self.passed:
            untouched = sum(map(_untouched, findings))
            lines.append(
                f"Passed: {library} loads and obeys {file}, and {count(untouched, 'call')} without a rule sent what "
                f"a plain run sends. All results were right, also in {count(self.unusual, 'call')} "
                f"with unusual datatypes, operations or buffers."
            )
        else:
            lines.append(
                f"Not confirmed: in every call that was tried, {file} picks what {library} picks anyway; "
                "raise `ranks=` or `max_buffer=`."
            )
        listed = [_calls(findings) if verbose else _counts(findings), ""] if findings else []
        return "\n".join([*listed, paragraphs(lines)])

    __str__ = text

    def _layout(self) -> str:
        counts = self.nodes.counts
        per_node = " or ".join(map(str, sorted({*counts})))
        mapping = ", mapped cyclically" if self.nodes.cyclic else ""
        return f"This host played {len(counts)} nodes of {per_node} rank{'s' if counts[0] > 1 else ''}{mapping}."


def _untouched(finding: Finding) -> bool:
    return finding.rule == NO_RULE and not finding.unlike_default


def _in_steps(finding: Finding) -> bool:
    return finding.rule == NO_RULE and finding.obeyed and finding.unlike_default


def _fault(finding: Finding) -> str:
    if finding.rule == NO_RULE:
        return f"{finding.call.described()} has no rule, but ran {finding.ran} and not what a plain run sends"
    return f"{finding.call.described()} ran {finding.ran}, but the file says {finding.rule}"


def _counts(findings: list[Finding]) -> str:
    rows: list[list[object]] = [["collective", "ruled calls", "obeyed", "unlike plain", "other calls", "untouched"]]
    for collective in dict.fromkeys(finding.call.collective for finding in findings):
        made = [finding for finding in findings if finding.call.collective == collective]
        ruled = [finding for finding in made if finding.rule != NO_RULE]
        obeyed = [finding for finding in ruled if finding.obeyed]
        tuned = sum(finding.unlike_default for finding in obeyed)
        rows.append([collective, len(ruled), len(obeyed), tuned, len(made) - len(ruled), sum(map(_untouched, made))])
    return columns(rows, right=range(1, 6))


def _calls(findings: list[Finding]) -> str:
    rows: list[list[object]] = [["collective", "ranks", "bytes", "ran", ""]]
    for finding in findings:
        call, rule_ranks, _, obeyed, unlike_default, ran = finding
        ranks = f"{call.ranks} for {rule_ranks}" if rule_ranks != call.ranks else str(call.ranks)
        ranks += "" if call.spread == "usual" else f" in a {call.spread}"
        mark = "FAULT" if not obeyed else "steps" if _in_steps(finding) else "tuned" if unlike_default else ""
        rows.append([call.collective, ranks, call.size, ran.removeprefix(f"{Label(ran).family}."), mark])
    return columns(rows, right=(1, 2))
