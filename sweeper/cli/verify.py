"""Confirm that the installed MPI library loads a tuning file and obeys it.

Builds a small program with the library's mpicc, and runs it on this host just
below and at each of the file's thresholds. Rules for more ranks than --ranks
are tested on fewer, in copies of the file. Each rule also gets the unusual
legal calls that the file's header does not rule out. The exit status is 0 only
if every call ran what the file says and gave the right result.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sweeper.cli.assumptions import add_assumptions, assumptions
from sweeper.reporting.text.layout import columns, wrapped

if TYPE_CHECKING:
    from sweeper.verification.verdict import Finding, Verdict

EXAMPLE = """
collsweep select outputs/default --robust --format openmpi --out rules.txt
collsweep verify rules.txt
"""
_RANKS = range(4, 65)
_MAX_BUFFER = 1 << 30
_SHOWN = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="Open MPI's rules, or MPICH's tree")
    add("--ranks", default="8", metavar="N", help="the ranks to start (default: %(default)s)")
    add("--max-buffer", default="16MiB", metavar="SIZE", help="skip calls that need more a rank (default: %(default)s)")
    add("--verbose", action="store_true", help="list every call")
    add_assumptions(parser)


def main(arguments: argparse.Namespace) -> int:
    from simcore.errors import InputError
    from sweeper.inputs import values
    from sweeper.inputs.errors import blamed
    from sweeper.verification.calls import Limits
    from sweeper.verification.files import verify_file

    with blamed("--ranks"):
        if (ranks := values.whole(arguments.ranks)) not in _RANKS:
            raise InputError(f"{ranks:,} is not from {_RANKS[0]} to {_RANKS[-1]}; all ranks run on this host")
    with blamed("--max-buffer"):
        if (buffer := values.size(arguments.max_buffer)) > _MAX_BUFFER:
            raise InputError(f"{arguments.max_buffer} is past the limit of 1GiB; ask for less")
    verdict = verify_file(arguments.file, Limits(ranks, buffer), partial(assumptions, arguments))
    print(_text(verdict, arguments.file, arguments.verbose))
    return 0 if verdict.passed else 1


def _text(verdict: "Verdict", file: Path, verbose: bool) -> str:
    from simcore.units import format_size
    from sweeper.inputs.wording import count
    from sweeper.libraries.assumptions import ASSUMPTIONS
    from sweeper.libraries.policy import TITLES, version_text

    library = f"{TITLES[verdict.installation.library]} {version_text(verdict.installation.version)}"
    findings = sorted(verdict.findings, key=lambda own: (own.call.collective, own.rule_ranks, own.call))
    lines = [f"Assumed, and not tried otherwise: {ASSUMPTIONS[name]}." for name in sorted(verdict.assumes)]
    lines += verdict.remarks
    if any(own.rule_ranks != own.call.ranks for own in findings):
        lines.append(
            f"Rules for more than {verdict.limits.ranks} ranks ran on fewer, in copies of the file; see --ranks."
        )
    if verdict.too_large:
        limit = format_size(verdict.limits.buffer)
        lines.append(f"Skipped {count(verdict.too_large, 'call')} of more than {limit} a rank; see --max-buffer.")
    faults = verdict.faults + [
        f"{own.call.described()} ran {own.ran}, but the file says {own.rule}" for own in findings if not own.obeyed
    ]
    lines += [f"Fault: {fault.removesuffix('.')}." for fault in faults[:_SHOWN]]
    lines += [f"And {len(faults) - _SHOWN:,} more."] * (len(faults) > _SHOWN)
    if faults:
        lines.append(f"Failed: {library} was not seen to obey {file} with right results.")
    elif not verdict.has_rules:
        lines.append(f"Passed: {library} runs under {file}, which has no rules and changes nothing.")
    elif verdict.passed:
        lines.append(
            f"Passed: {library} loads and obeys {file}. All results were right, "
            f"also in {count(verdict.unusual, 'call')} with unusual datatypes, operations or buffers."
        )
    else:
        lines.append(
            f"Not confirmed: in every call that was tried, {file} picks what {library} picks anyway; "
            "raise --ranks or --max-buffer."
        )
    listed = [_calls(findings) if verbose else _counts(findings), ""] if findings else []
    return "\n".join([*listed, *(wrapped(line, hanging="  ") for line in lines)])


def _counts(findings: "list[Finding]") -> str:
    rows: list[list[object]] = [["collective", "calls", "obeyed", "unlike the default"]]
    for collective in dict.fromkeys(own.call.collective for own in findings):
        own = [finding for finding in findings if finding.call.collective == collective]
        obeyed = [finding for finding in own if finding.obeyed]
        rows.append([collective, len(own), len(obeyed), sum(finding.telling for finding in obeyed)])
    return columns(rows, right=(1, 2, 3))


def _calls(findings: "list[Finding]") -> str:
    rows: list[list[object]] = [["collective", "ranks", "bytes", "ran", ""]]
    for call, rule_ranks, _, obeyed, telling, ran in findings:
        ranks = f"{call.ranks} for {rule_ranks}" if rule_ranks != call.ranks else call.ranks
        mark = "FAULT" if not obeyed else "tuned" * telling
        rows.append([call.collective, ranks, call.size, ran.removeprefix("openmpi.").removeprefix("mpich."), mark])
    return columns(rows, right=(1, 2))
