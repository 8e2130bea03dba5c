"""Fit a platform to benchmark output from a real machine.

A FILE is the output of the OSU or Intel MPI benchmarks, or a CSV file of
ping-pong samples (size,seconds) or of collective times (collective,algorithm,
nodes,ranks_per_node,size,seconds). With --plan it prints the benchmarks worth
running; a FILE is then a result folder or a table whose close calls to add.
"""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.cli.terminal import note
from sweeper.inputs.files import write_output
from sweeper.reporting.text.layout import wrapped

if TYPE_CHECKING:
    from sweeper.inputs.measurements.benchmark_tables import Launch
    from sweeper.inputs.measurements.records import Measurements

EXAMPLE = """
collsweep calibrate --plan --nodes 16 --ranks-per-node 64 > plan.sh
collsweep calibrate measured.txt --platform fat-tree --out fitted.yaml
collsweep calibrate osu_latency.txt --within-node shm.txt --out fitted.yaml
"""
_PLAN_NODES, _PLAN_RANKS_PER_NODE = 8, 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... [--platform BASE] --out FILE [options]\n       %(prog)s --plan [TABLE] [options]"
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="measurements; they may be gzipped")
    add("--out", type=Path, metavar="FILE", help="the platform file to write")
    add("--platform", metavar="BASE", help="a preset or file with the topology (default: a switch)")
    add("--plot", type=Path, metavar="FILE", help="PNG, SVG or PDF (default: --out, ending in .png)")
    add("--plan", action="store_true", help="print a script of benchmarks to run")
    add("--library", type=str.lower, choices=("openmpi", "mpich"), metavar="NAME", help="for --plan: openmpi or mpich")
    add = parser.add_argument_group("how the benchmarks ran, which their output does not say").add_argument
    add("--nodes", metavar="N", help=f"of the collectives (--plan: {_PLAN_NODES})")
    add("--ranks-per-node", metavar="N", help=f"of the collectives and IMB (--plan: {_PLAN_RANKS_PER_NODE})")
    add("--algorithm", metavar="LABEL", help="of the collectives (default: openmpi.default)")
    add("--within-node", action="append", default=[], type=Path, metavar="FILE", help="benchmarks on one node")


def main(arguments: argparse.Namespace) -> int:
    from sweeper.inputs.errors import blamed
    from sweeper.inputs.measurements.benchmark_tables import Launch
    from sweeper.inputs.values import whole

    counts = []
    for name in ("nodes", "ranks_per_node"):
        with blamed(f"--{name.replace('_', '-')}"):
            counts.append(None if (typed := getattr(arguments, name)) is None else whole(typed))
    (_plan if arguments.plan else _fit)(arguments, Launch(counts[0], counts[1], arguments.algorithm))
    return 0


def _plan(arguments: argparse.Namespace, launch: "Launch") -> None:
    from sweeper.calibration import plan

    for name in ("platform", "plot", "algorithm", "within_node"):
        if getattr(arguments, name):
            raise InputError(f"--{name.replace('_', '-')} is for a fit; leave it out with --plan")
    if launch.nodes == 1:
        raise InputError("a plan needs at least 2 nodes; raise --nodes")
    layout = launch.nodes or _PLAN_NODES, launch.ranks_per_node or _PLAN_RANKS_PER_NODE
    calls = [call for path in arguments.files for call in plan.close_calls(path, *layout)]
    families = {Label(call.chosen).family for call in calls}
    library = arguments.library or ("mpich" if "mpich" in families and "openmpi" not in families else "openmpi")
    text = plan.script(library, *layout, plan.worth_running(calls, library, launch.nodes) if arguments.files else ())
    if arguments.out:
        write_output(arguments.out, text, arguments.files)
    else:
        print(text, end="")


def _fit(arguments: argparse.Namespace, launch: "Launch") -> None:
    from sweeper.experiment.platforms import resolve_platform

    inputs, out = [*arguments.files, *arguments.within_node], arguments.out
    if not inputs:
        raise InputError("name files of measurements; `collsweep calibrate --plan` prints the benchmarks to run")
    if out is None or out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError("say where the platform goes, with a name that ends in .yaml: --out fitted.yaml")
    plot = arguments.plot or out.with_suffix(".png")
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {plot} must end in .png, .svg or .pdf")
    base = resolve_platform(arguments.platform) if arguments.platform else None
    found = _read(arguments, launch)

    from sweeper.calibration import summary
    from sweeper.calibration.calibrate import calibrate
    from sweeper.calibration.platform_file import platform_text
    from sweeper.reporting.fit import image

    calibration = calibrate(found, base)
    findings, doubts = list(summary.findings(calibration)), list(summary.doubts(calibration))
    source = f"Fitted by `collsweep calibrate` to {', '.join(path.name for path in inputs)}."
    topology = f"The topology is that of {arguments.platform}." if base else "The topology is assumed: one switch."
    assumed = "The data does not pin down a value marked `assumed`: it is the base's, or a guess."
    extends = _relative(arguments.platform, out) if base and base.xml is not None else None
    text = platform_text(calibration, [source, topology, *findings, assumed], extends)
    write_output(out, text, [*inputs, Path(arguments.platform or "")])
    if calibration.comparisons:
        write_output(plot, image(calibration.comparisons, plot.suffix[1:].lower()), inputs)
    for line in [*findings, f"Wrote {out} and {plot}." if calibration.comparisons else f"Wrote {out}."]:
        print(wrapped(line, hanging="  "), flush=True)
    if doubts:
        note("Warning: the data cannot determine these, so they are assumed:")
        for doubt in doubts:
            note(f"- {doubt}")


def _read(arguments: argparse.Namespace, launch: "Launch") -> "Measurements":
    from sweeper.inputs.measurements.files import NothingUsable, read_file
    from sweeper.inputs.measurements.records import Measurements

    found, useless = Measurements(), []
    for paths, within_node in ((arguments.files, False), (arguments.within_node, True)):
        for path in paths:
            try:
                found.extend(read_file(path, launch, within_node))
            except NothingUsable as error:
                useless.append(str(error))
    if not found:
        raise InputError("; ".join(useless))
    for message in useless:
        note(f"Warning: {message}")
    return found


def _relative(spec: str, out: Path) -> str:
    from sweeper.experiment.platforms.reader import is_preset

    return spec if is_preset(spec) else os.path.relpath(Path(spec).resolve(), out.resolve().parent)
