"""Describe a platform, or show the route between two of its hosts."""

import argparse
from typing import TYPE_CHECKING

from sweeper.reporting.text.layout import columns, heading, wrapped

if TYPE_CHECKING:
    from simcore.network import Platform

EXAMPLE = """
collsweep platform fat-tree
collsweep platform ours.xml --route n0 n100
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="a preset's name, or a platform's YAML or SimGrid XML file")
    parser.add_argument("--route", nargs=2, metavar=("FROM", "TO"), help="list the links from one host to another")


def main(arguments: argparse.Namespace) -> int:
    from sweeper.experiment.platforms import resolve_platform

    platform = resolve_platform(arguments.spec)
    print(_route(platform, *arguments.route) if arguments.route else _description(platform))
    return 0


def _description(platform: "Platform") -> str:
    from simcore.network import describe

    sections = []
    for title, rows in describe(platform).items():
        width = max(map(len, rows), default=0) + 4
        lines = (wrapped(text, f"  {label}".ljust(width), " " * width) for label, text in rows.items())
        sections.append("\n".join([heading(title), *lines]))
    return "\n\n".join(sections)


def _route(platform: "Platform", src: str, dst: str) -> str:
    from simcore.units import format_bandwidth, format_time

    route = platform.route(src, dst)
    if not route.links:
        raise platform.no_route(src, dst)
    rows = [
        (link.name, format_bandwidth(link.bandwidth), format_time(link.latency), "" if link.shared else "per flow")
        for link in route.links
    ]
    slowest = format_bandwidth(min(link.bandwidth for link in route.links))
    title = f"{src} to {dst}: latency {format_time(route.latency)}, at most {slowest}"
    return f"{heading(title)}\n{columns(rows, right=(1, 2), indent='  ')}"
