"""Draw the report's plots as PNG, SVG or PDF files.

Writes every plot that matches the options, and prints the files' names. The
kinds are decision, gain, time, bandwidth, scaling and workloads.
"""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from sweeper.cli.place import add_place, typed_place

if TYPE_CHECKING:
    from sweeper.reporting.plots import Plot

EXAMPLE = """
collsweep plot outputs/default --format pdf
collsweep plot outputs/default --collective bcast --kind decision \\
    --platform torus --out map.svg
"""
_FORMATS = ("png", "svg", "pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [--format FORMAT] [--out PATH] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder")
    add("--format", action="append", type=str.lower, choices=_FORMATS, metavar="FORMAT", help="png (default), svg, pdf")
    add("--out", type=Path, metavar="PATH", help="a folder (default: DIR/figures), or a file for one plot")
    group = parser.add_argument_group("which plots (each option can be repeated, but for --library)")
    add = group.add_argument
    add("--collective", action="append", type=str.lower, metavar="NAME", help="only for this collective")
    add("--kind", action="append", type=str.lower, metavar="KIND", help="only this kind")
    add("--library", type=str.lower, metavar="NAME", help="only for openmpi, mpich, simgrid, or any")
    add_place(group)
    add("--nodes", action="append", metavar="N", help="for time and bandwidth (default: the most)")
    add("--size", action="append", metavar="SIZE", help="for scaling (default: the largest)")


def main(arguments: argparse.Namespace) -> int:
    from simcore.errors import InputError, unknown
    from sweeper.inputs.files import write_output
    from sweeper.reporting.figures import rendered
    from sweeper.reporting.plots import KINDS, plots
    from sweeper.reporting.styles import styles_of
    from sweeper.results import open_result

    result = open_result(arguments.source)
    groups = {name: group.to_dataset() for name, group in result.tree.children.items()}
    styles = styles_of(groups.values())
    for name in arguments.collective or ():
        if name not in groups:
            raise unknown("collective", name, groups)
    groups = {name: groups[name] for name in arguments.collective or groups}
    cell = [(name, typed) for name in ("nodes", "size") for typed in getattr(arguments, name) or ()]
    found = plots(groups, styles, arguments.kind or KINDS, arguments.library, typed_place(arguments) + cell)
    out = arguments.out or result.folder / "figures"
    if (form := out.suffix[1:].lower()) in _FORMATS:
        if set(arguments.format or [form]) != {form}:
            raise InputError(f"--out {out} is a {form} file, but --format asks for another; drop --format")
        _check_one(found, out)
        files = [{form: out}]
    else:
        files = [{form: out / f"{stem}.{form}" for form in arguments.format or ["png"]} for stem in _stems(found)]
    for own, paths in zip(found, files, strict=True):
        figure = own.draw()
        for form, path in paths.items():
            write_output(path, rendered(figure, form))
            print(path, flush=True)
    return 0


def _check_one(found: "list[Plot]", out: Path) -> None:
    from simcore.errors import InputError
    from sweeper.reporting.plots import differences
    from sweeper.selection.places import describe

    if len(found) > 1:
        several = differences([own._replace(at={"collective": own.group, "kind": own.kind} | own.at) for own in found])
        raise InputError(
            f"{out} holds one plot, but {len(found)} match, for {describe(several)}; pick one, or name a folder"
        )


def _stems(found: "list[Plot]") -> list[str]:
    """A plot's name does not depend on which others are drawn, unless two would share it."""
    stems: dict[str, str] = {}
    for own in found:
        parts = (str(value) if isinstance(value, str) else f"{name}={value}" for name, value in own.at.items())
        name = "-".join(dict.fromkeys([own.group, own.kind])) + "".join(f"-{part}" for part in parts)
        stem = name = re.sub(r"[^\w.=-]+", "_", name, flags=re.ASCII)[:200]
        if stem.lower() in stems:
            stem = f"{name}~{len(stems)}"
        stems[stem.lower()] = stem
    return list(stems.values())
