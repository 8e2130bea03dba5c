"""Replay a SimGrid trace, and show where its time goes.

TRACE is a time-independent trace: one file for all ranks, or an index of files.
Under a table, read with --selector or derived with --tune, the trace also runs
under the library's default, which gives the application's gain.
"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from sweeper.cli.assumptions import add_assumptions, assumptions
from sweeper.cli.terminal import note

if TYPE_CHECKING:
    from simcore.algorithms.call import Selector
    from simcore.arrays import Ints
    from simcore.network import Platform
    from sweeper.experiment.algorithms.candidate import Candidate
    from sweeper.experiment.workloads import Workload

EXAMPLE = """
collsweep replay app.index --platform ours.xml --hostfile hosts.txt
collsweep replay app.index --ranks-per-node 8 --selector openmpi.default
collsweep replay app.index --tune openmpi --out table.json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TRACE [--platform SPEC] [options]"
    add = parser.add_argument
    add("trace", metavar="TRACE", help="the trace, or its index")
    add("--platform", default="fat-tree", metavar="SPEC", help="a preset, or a YAML or XML file (default: fat-tree)")
    placement = parser.add_mutually_exclusive_group().add_argument
    placement("--hostfile", metavar="FILE", help="the host of each rank")
    placement("--ranks-per-node", metavar="N", help="fill the hosts in order with this many ranks each")
    choice = parser.add_mutually_exclusive_group().add_argument
    choice("--selector", metavar="NAME", help="a default, an algorithm or a table's file (default: simgrid.default)")
    choice(
        "--tune",
        type=str.lower,
        choices=("openmpi", "mpich", "simgrid"),
        metavar="LIBRARY",
        help="derive a table for the trace's calls: openmpi, mpich or simgrid",
    )
    add("--out", type=Path, metavar="FILE", help="with --tune, write the table to this file, as JSON")
    add("--dialect", metavar="NAME", help="current, 3.20-3.28 or no-tags (default: detected)")
    add("--accuracy", type=str.lower, choices=("exact", "fast"), default="exact", help="(default: exact)")
    add("--format", type=str.lower, choices=("table", "json"), default="table", help="(default: table)")
    add_assumptions(parser)


def main(arguments: argparse.Namespace) -> int:
    from simcore import replay
    from simcore.errors import InputError
    from sweeper.execution.replays import selector_of
    from sweeper.experiment.platforms import resolve_platform
    from sweeper.libraries.table import Table
    from sweeper.reporting.text.replays import replay_record, replay_text

    if arguments.out and not arguments.tune:
        raise InputError(f"--out {arguments.out} is for a derived table; write it like --tune openmpi --out table.json")
    platform, workload = resolve_platform(arguments.platform), _workload(arguments)
    candidate, *others = workload.selectors()
    if others:
        raise InputError(f"--selector {arguments.selector} matches several; name one, or sweep them with `workloads:`")
    trace, placed = workload.trace, workload.hosts(platform)
    for warning in trace.warnings:
        note(f"warning: {warning}")
    if arguments.tune:
        candidate = _tuned(arguments, workload, platform, placed)

    hosts, selector = [platform.hosts[host] for host in placed.tolist()], selector_of(candidate)
    selectors: dict[str, str | Selector] = {candidate.label: selector}
    if isinstance(selector, Table):
        selectors[selector.default] = selector.default
    replays = {
        label: replay(platform, trace, hosts, own, accuracy=arguments.accuracy) for label, own in selectors.items()
    }
    record = replay_record(trace, platform.name, hosts, replays)
    print(json.dumps(record, indent=2) if arguments.format == "json" else replay_text(record))
    return 0


def _workload(arguments: argparse.Namespace) -> "Workload":
    from sweeper.experiment.algorithms.reader import parse_entry
    from sweeper.experiment.files import Files
    from sweeper.experiment.workloads import DEFAULT_SELECTOR, Workload
    from sweeper.inputs.errors import blamed
    from sweeper.inputs.values import whole

    files, trace, hostfile = Files(), arguments.trace, arguments.hostfile
    with blamed("--selector"):
        entry = parse_entry(arguments.selector or DEFAULT_SELECTOR, files)
    with blamed("--ranks-per-node"):
        per_node = None if arguments.ranks_per_node is None else whole(arguments.ranks_per_node)
    placed = (files.read(hostfile), hostfile) if hostfile else None
    return Workload(trace, trace, files.read_trace(trace), (entry,), per_node, placed, arguments.dialect)


def _tuned(arguments: argparse.Namespace, workload: "Workload", platform: "Platform", hosts: "Ints") -> "Candidate":
    """Derives the table, shows it and writes it."""
    from dataclasses import replace

    from simcore.errors import InputError
    from sweeper.experiment.algorithms.candidate import Candidate
    from sweeper.experiment.algorithms.table import TableOrigin
    from sweeper.inputs.files import write_output
    from sweeper.libraries.policy import Policy
    from sweeper.reporting.text.tables import selections_text
    from sweeper.selection.records import selections_json
    from sweeper.selection.trace import trace_selection

    if not workload.trace.calls:
        raise InputError(f"{workload.name} calls no collective that is blocking and has a known size; drop --tune")
    policy = Policy().assuming(assumptions(arguments))
    selection = trace_selection(workload.trace, platform, hosts, arguments.tune, policy, arguments.accuracy)
    selection = replace(selection, place={"workload": Path(workload.name).stem, "platform": platform.name})
    if arguments.format == "table":
        print(selections_text([selection]))
    if out := arguments.out:
        write_output(out, selections_json([selection]), [Path(file.name) for file in workload.files])
        note(f"Wrote {out}. `collsweep select {out} --format {arguments.tune}` converts it for the library.")
    return Candidate("table.derived", TableOrigin("table.derived", selection.table), {})
