"""The text of each file of a site. Users' names reach only the README and the headers of the tuning files."""

import shlex
import textwrap
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import NamedTuple

from sweeper.inputs.wording import version_text
from sweeper.libraries.assumptions import ASSUMPTIONS, UnsafeRule, Version
from sweeper.libraries.export import LAYOUT, tuning_files
from sweeper.libraries.library import Library, Target
from sweeper.libraries.policy import without_unsafe
from sweeper.reporting.site.folder import MANIFEST
from sweeper.reporting.site.layouts import Layout
from sweeper.results.slices import describe

LAUNCHER = "bin/collsweep-launch"
_FOLDER = "\0"  # In a setting, it stands for wherever the site is installed.


class Site(NamedTuple):
    texts: Mapping[str, str]  # By relative path.
    module: str
    library: str  # With its releases.
    tuned: Sequence[Layout]  # Those whose tables have a rule.
    left_out: Sequence[UnsafeRule]


def site_of(layouts: Sequence[Layout], library: Library, target: Target) -> Site:
    version, releases = target.version or library.oldest, sorted(library.releases(target.version))
    file = library.formats[library.format_for(target.version)]
    texts, tuned, cases, left_out = dict[str, str](), [], [], []
    for layout in layouts:
        table, unsafe = without_unsafe(layout.table, target.version)
        left_out += unsafe
        path = f"layouts/{layout.name}/{file}"
        settings = library.environment(table, f"{_FOLDER}/{path}", version)
        if settings and any(map(table.changes, table.rules)):
            exported = tuning_files(table, target, f'"$COLLSWEEP_SITE"/{path}')
            texts |= {f"{path}{suffix}": text for suffix, text in exported.texts.items()}
            cases.append(_case(layout, settings))
            tuned.append(layout)
    numbers = list(map(version_text, releases))
    module, named = f"collsweep-site/{'-'.join([library.name, *numbers])}", f"{library.title} {' and '.join(numbers)}"
    assumes = f"Assumes: {', '.join(sorted(layouts[0].table.assumes)) or 'nothing'}."
    texts[LAUNCHER] = _launcher(library, releases, assumes, list(texts), cases)
    # Lmod prefers the first, and Environment Modules sees only the second.
    for suffix, asset in ((".lua", "module.lua"), ("", "module.tcl")):
        texts[f"modulefiles/{module}{suffix}"] = _asset(asset).replace("@ASSUMES@", assumes)
    texts["README.txt"] = Template(_asset("readme.txt")).substitute(
        _described(layouts[0], tuned), library=named, module=module, manifest=MANIFEST, file=file
    )
    return Site(texts, module, named, tuned, left_out)


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _case(layout: Layout, environment: Mapping[str, str]) -> str:
    words = ('"$site"'.join(map(shlex.quote, f"{name}={value}".split(_FOLDER))) for name, value in environment.items())
    settings = "".join(f"\n        {word}" for word in words)
    return f"    {layout.name}) least={layout.nodes.first} most={layout.nodes.last} settings=({settings}) ;;"


def _launcher(
    library: Library, releases: Sequence[Version], assumes: str, paths: Sequence[str], cases: Sequence[str]
) -> str:
    facts = [
        f"title={shlex.quote(library.title)} banner={shlex.quote(library.banner)} assumes={shlex.quote(assumes)}",
        f"releases=({' '.join(version_text((*release, 0)[:3]) for release in releases)})",
        f"later_patches={int(not library.patches_a_base)}",
        f"files=({shlex.join(paths)})",
    ]
    fragment = files(f"sweeper.libraries.{library.name}").joinpath("site.sh").read_text("utf-8")
    lines = ["site_facts() {", *(f"    {fact}" for fact in facts), "}", ""]
    lines += ["settings_for() {", "    case $1 in", *cases, "    esac", "}", "", fragment.rstrip()]
    return _asset("launch.sh").replace("# @SITE@", "\n".join(lines))


def _described(first: Layout, tuned: Sequence[Layout]) -> dict[str, str]:
    """The parts of the README that depend on the tables."""
    place = {name: value for name, value in first.table.made_for.items() if name not in (*LAYOUT, "predicted")}
    promises = [f"--{name}: {ASSUMPTIONS[name]}." for name in sorted(first.table.assumes)]
    assumes = "The rules are right for every legal call."
    if promises:
        assumes = "WARNING: a program that breaks these promises can get wrong results without a message."
    wrapped = (textwrap.fill(promise, 116, initial_indent="  ", subsequent_indent="    ") for promise in promises)
    lines = [f"  layouts/{layout.name}: {layout}" for layout in tuned] or ["  None: no table has a rule."]
    return {
        "platform": repr(describe(place))[1:-1] or "not recorded",
        "layouts": "\n".join(lines),
        "assumes": "\n".join([assumes, *wrapped]),
    }
