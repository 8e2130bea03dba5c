"""What there is to sweep: the algorithms, and a platform as collsweep understands it."""

import itertools
from collections.abc import Sequence
from fnmatch import fnmatchcase

from simcore.algorithms import registry
from simcore.errors import InputError, unknown
from simcore.labels import Label
from simcore.network import Platform, describe
from simcore.units import format_bandwidth, format_time
from sweeper.api.arguments import PlatformSpec, listed, public
from sweeper.experiment.files import group_options
from sweeper.experiment.platforms import resolve_platform
from sweeper.inputs import values
from sweeper.reporting.text.layout import Printable, columns, heading, paragraphs, wrapped


class Catalogue(Printable, list[registry.Algorithm]):
    """Each algorithm has its `collective`, `name`, `parameters`, `summary` and `restriction`."""

    def __str__(self) -> str:
        lines = []
        for collective, algorithms in itertools.groupby(self, lambda algorithm: algorithm.collective):
            lines.append(heading(collective))
            for algorithm in algorithms:
                lines.append(f"  {Label.of(algorithm.name, algorithm.parameters)}")
                needs = f" Needs {algorithm.restriction}." if algorithm.restriction else ""
                if text := f"{algorithm.summary}{needs}".strip():
                    lines.append(wrapped(text, indent="      "))
            lines.append("")
        if self == registry.algorithms():
            groups = ("platform", "experiment", "cluster")
            lines.append(paragraphs(f"{group}s: {', '.join(group_options(group))}" for group in groups))
        return "\n".join(lines)


def list_algorithms(*filters: str) -> Catalogue:
    """The catalogue's algorithms.

    Args:
        *filters: Each a collective, a family, a name or a pattern.

    Example:
        >>> [algorithm.name for algorithm in sweeper.list_algorithms("allreduce", "openmpi")]
    """
    words = [values.text(word).lower().removeprefix("mpi_") for item in filters for word in listed(item)]
    everything = registry.algorithms()
    collectives = [word for word in words if word in registry.COLLECTIVES]
    patterns = [word for word in words if word not in collectives]
    for pattern in patterns:
        if not any(_matches(algorithm.name, pattern) for algorithm in everything):
            if "." in pattern:
                raise unknown("algorithm", pattern, sorted({algorithm.name for algorithm in everything}))
            raise unknown("collective or family", pattern, (*registry.COLLECTIVES, *registry.FAMILIES))
    found = Catalogue(
        algorithm
        for algorithm in everything
        if algorithm.collective in (collectives or registry.COLLECTIVES)
        and any(_matches(algorithm.name, pattern) for pattern in patterns or ["*"])
    )
    if not found:
        raise InputError(f"no algorithm matches all of {' '.join(words)}; leave one filter out")
    return found


def _matches(name: str, pattern: str) -> bool:
    label = Label(name.lower())
    return any(fnmatchcase(part, pattern) for part in (label, label.family, label.stem))


@public
def describe_platform(spec: PlatformSpec, route: Sequence[str] | None = None) -> str:
    """A platform in words.

    Args:
        spec: As for `resolve_platform`.
        route: Two hosts. The links from one to the other are listed instead.

    Example:
        >>> print(sweeper.describe_platform("fat-tree"))
    """
    platform = resolve_platform(spec)
    if route:
        if len(route) != 2:
            raise InputError("`route=` takes two hosts, such as ['n0', 'n1']")
        return _route(platform, *route)
    sections = []
    for title, rows in describe(platform).items():
        width = max(map(len, rows), default=0) + 4
        lines = (wrapped(text, f"  {label}".ljust(width), " " * width) for label, text in rows.items())
        sections.append("\n".join([heading(title), *lines]))
    return "\n\n".join(sections)


def _route(platform: Platform, src: str, dst: str) -> str:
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
