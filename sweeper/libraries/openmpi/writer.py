"""Writes Open MPI's rules files: classic for 4.1 and 5.0, JSON for 6, and han's beside either, with their flags."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from simcore.algorithms.registry import lookup
from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs.json_file import format_json
from sweeper.libraries.assumptions import Version
from sweeper.libraries.blocks import (
    READABLE_RANGES,
    Block,
    count_ranges,
    laid_over,
)
from sweeper.libraries.library import JobWide
from sweeper.libraries.openmpi import algorithms
from sweeper.libraries.openmpi.algorithms import HAN_SIMPLE, HAN_TAKES, HAN_TAKES_FROM_6, LARGEST_INT, TIMES_RANKS
from sweeper.libraries.openmpi.reader import HEADER, Line
from sweeper.libraries.openmpi.shape import han_blocks, tuned_blocks
from sweeper.libraries.table import ENDLESS, Rule, Span, Table

HAN_SUFFIX = ".han"
WHOLE_COMMUNICATOR = 2  # han's level `global_communicator`. 4.1 reads the file too, and knows only the number.

HanLevels = dict[str, dict[int, list[Rule]]]
"""A file of han's, by collective and level. A rule's algorithm is as it is written there, such as `han @simple`."""


def classic(table: Table, version: Version, header: Sequence[str] = (), site: Table | None = None) -> str:
    """`site` has the rules of the file that a plain run loads."""
    shaped = _checked_blocks(table, version, site, is_json=False)
    used = {collective: _labels(found) for collective, found in shaped.items()}
    columns = 5 if any(_line(name, label).requests for name, labels in used.items() for label in labels) else 4
    # Open MPI drops the file if even a comment comes before this.
    lines = [HEADER] if columns == 5 else []
    lines += [*(f"# {line}" for line in header), f"# A rule is: {', '.join(Line._fields[:columns])}."]
    lines.append(f"{len(shaped)}  # collectives")
    for collective, found in shaped.items():
        lines += ["", f"{algorithms.COLLECTIVES.index(collective)}  # {collective}", f"{len(found)}  # blocks"]
        choices = {label: " ".join(map(str, _line(collective, label)[1:columns])) for label in used[collective]}
        if count_ranges(found) > READABLE_RANGES:
            lines += [f"# {choice} is {label}" for label, choice in choices.items()]
            indent = ""
        else:
            choices, indent = {label: f"{choice}  # {label}" for label, choice in choices.items()}, "  "
        for block in found:
            lines += [f"{block.ranks.first}  # ranks", f"{len(block.steps)}  # rules"]
            lines += [f"{indent}{size} {choices[label]}" for size, label in block.steps]
    return "\n".join(lines) + "\n"


def _labels(found: Sequence[Block]) -> list[Label]:
    return list(dict.fromkeys(label for block in found for _, label in block.steps))


def json_rules(table: Table, version: Version, header: Sequence[str] = (), site: Table | None = None) -> str:
    shaped = _checked_blocks(table, version, site, is_json=True)
    collectives = {
        collective: [
            _bounds("comm_size", block.ranks) | {"rules": rules}
            for block in found
            if (rules := _json_rules(collective, block))
        ]
        for collective, found in shaped.items()
    }
    head = {"rule_file_version": 3, "module": "tuned", "comment": list(header)}
    document = head | {"collectives": collectives}
    if any(count_ranges(found) > READABLE_RANGES for found in shaped.values()):
        return json.dumps(document, separators=(",", ":")) + "\n"
    return format_json(document)


def _json_rules(collective: str, block: Block) -> list[dict[str, Any]]:
    choices = ((sizes, _json_choice(collective, label)) for sizes, label in block.ranges())
    return [_bounds("msg_size", sizes) | choice for sizes, choice in choices if choice]


@lru_cache(maxsize=4096)
def _json_choice(collective: str, label: Label) -> dict[str, Any]:
    """Empty for the default."""
    if not (line := _line(collective, label)).algorithm:
        return {}
    settings = {"faninout": line.faninout, "seg_size": line.segsize, "reqs": line.requests}
    return {"alg": algorithms.json_names(collective)[line.algorithm]} | {key: n for key, n in settings.items() if n}


def _bounds(stem: str, span: Span) -> dict[str, Any]:
    return {f"{stem}_min": span.first} | ({f"{stem}_max": span.last} if span.last < ENDLESS else {})


def _line(collective: str, label: Label) -> Line:
    """The rule that chooses the algorithm from size 0."""
    number = algorithms.number_of(collective, label) or 0
    name, parameters = label.parts()
    given = {**algorithm.parameters, **parameters} if (algorithm := lookup(collective, name)) else parameters
    if job_wide := algorithms.tuned(collective, label).job_wide:
        given.pop(job_wide.parameter, None)
    if large := [key for key, value in given.items() if value > LARGEST_INT]:
        raise InputError(f"{collective} {label}: Open MPI keeps {large[0]} in 32 bits; use at most {LARGEST_INT:,}")
    # From version 6, Bruck's allgather takes its radix from this column, and never ends if that is 0.
    fanout = 2 if (collective, label) == ("allgather", "openmpi.bruck") else given.get("fanout", given.get("radix", 0))
    return Line(0, number, fanout, given.get("segment", 0), given.get("requests", 0))


def wrong_format(version: Version, is_json: bool) -> str | None:
    """Why the release cannot load a file of this format, if it cannot."""
    if is_json and version < (6,):
        return "before version 6, Open MPI drops a JSON file without a word; export with `format='openmpi'`"
    if not is_json and version >= (6,):
        return "Open MPI 6 applies a classic file's blocks to other rank counts; export with `format='openmpi-json'`"
    return None


def _checked_blocks(table: Table, version: Version, site: Table | None, is_json: bool) -> dict[str, list[Block]]:
    """The blocks of each collective that has rules. Raises InputError for what this release's files cannot say."""
    if why := wrong_format(version, is_json):
        raise InputError(why)
    shaped = {}
    for collective in algorithms.COLLECTIVES:
        for label, layout in dict.fromkeys((rule.algorithm, rule.layout) for rule in table.rules.get(collective, ())):
            if label != HAN_SIMPLE:
                _check_named(collective, label, version)
            if layout != "any":
                raise InputError(f"{collective} has rules for {layout} communicators only, which cannot be converted")
        found = tuned_blocks(table, collective)
        for block in found:
            _check_block(collective, block, table)
        found = laid_over(found, site.rules.get(collective, ()) if site else (), table.default)
        if any(step.algorithm != table.default for block in found for step in block.steps):
            shaped[collective] = [block for block in found if block.ranks.first <= LARGEST_INT]
    return shaped


def _check_named(collective: str, label: Label, version: Version) -> None:
    if reason := algorithms.lacks(collective, label, version):
        raise InputError(f"{collective} {label}: {reason}; choose another algorithm or `library_version=`")


def _check_block(collective: str, block: Block, table: Table) -> None:
    if collective in algorithms.SIZELESS and len(block.steps) > 1 and not table.measures:
        why = "its ranks can disagree on the size and hang" if collective in TIMES_RANKS else "it is not counted"
        raise InputError(f"in Open MPI, rules for {collective} cannot depend on the size, as {why}; drop those bounds")
    for label in _labels([block]):
        if (most := algorithms.tuned(collective, label).most_ranks) and block.ranks.last > most:
            raise InputError(
                f"{collective} {label} aborts on more than {most} ranks; give its rule `max_ranks: {most}`"
            )


def loading(table: Table, file: object, version: Version = ()) -> dict[str, object]:
    """The MCA settings that load the files. A component without a rule gets none, and so keeps the site's."""
    settings: dict[str, object] = {}
    if any(rule.algorithm not in (table.default, HAN_SIMPLE) for rules in table.rules.values() for rule in rules):
        settings |= {"coll_tuned_use_dynamic_rules": 1, "coll_tuned_dynamic_rules_filename": file}
    if _taken_by_han(table, version):
        settings |= {"coll_han_use_dynamic_file_rules": 1, "coll_han_dynamic_rules_filename": f"{file}{HAN_SUFFIX}"}
    for collective, job_wide, labels in job_wide_rules(table):
        by_value = {label.parameters.get(job_wide.parameter, job_wide.default): label for label in labels}
        (value, label), *others = by_value.items()
        if others:
            raise InputError(f"{collective} has {label} and {others[0][1]}, but a job has one such value; keep one")
        if value != job_wide.default:
            settings[job_wide.setting] = value
    return settings


def job_wide_rules(table: Table) -> Iterator[tuple[str, JobWide, list[Label]]]:
    """Each parameter that holds for the whole job, with its collective and the labels of the rules that use it."""
    for collective, rules in table.rules.items():
        labels = dict.fromkeys(rule.algorithm for rule in rules)
        for stem, record in algorithms.ALGORITHMS.get(collective, {}).items():
            if record.job_wide and (using := [label for label in labels if label.stem == stem]):
                yield collective, record.job_wide, using


def mca(settings: Mapping[str, object]) -> list[str]:
    return [word for name, value in settings.items() for word in ("--mca", name, str(value))]


def _taken_by_han(table: Table, version: Version) -> list[str]:
    return list(filter(table.changes, HAN_TAKES_FROM_6 if version >= (6,) else HAN_TAKES))


def han_file(table: Table, version: Version, site: HanLevels | None = None) -> dict[str, str]:
    """By its suffix, the file that makes han hand a table's calls to `tuned` and keep all others, if that is needed.

    From 5.0, han takes some collectives on several nodes, and `tuned`'s rules then do not see them. Turning han off
    would give the calls without a rule to `tuned`'s own decision, which breaks some that han gets right.
    """
    if not (collectives := _taken_by_han(table, version)):
        return {}
    return {HAN_SUFFIX: han_text(table, collectives, version, site or {})}


def han_text(table: Table, collectives: Sequence[str], version: Version, site: HanLevels) -> str:
    """The table's rules for the collectives, laid over the site's."""
    named = dict.fromkeys([*collectives, *site])
    lines = [str(len(named))]
    for collective in named:
        if any(rule.algorithm == HAN_SIMPLE for rule in table.rules.get(collective, ())):
            _check_named(collective, HAN_SIMPLE, version)
        ours = {WHOLE_COMMUNICATOR: list(han_blocks(table, collective))} if collective in collectives else {}
        theirs = site.get(collective, {})
        lines.append(f"{collective} {len(levels := sorted({*ours, *theirs}))}")
        for level in levels:
            found = laid_over(ours.get(level, []), theirs.get(level, ()), table.default)
            lines += _han_level(level, found, table.default)
    return "\n".join([*lines, ""])


def _han_level(level: int, found: Sequence[Block], default: Label) -> Iterator[str]:
    choices = {default: "han" if level == WHOLE_COMMUNICATOR else "tuned", HAN_SIMPLE: "han @simple"}
    by_first = {max(ranks.first, 1): steps for ranks, steps in found}
    yield f"  {level} {len(by_first)}"
    for ranks, steps in by_first.items():
        # A block without rules leaves the choice to han's MCA settings, which a site may have changed.
        rules = [] if steps == ((0, default),) else [f"{size} {choices.get(label, label)}" for size, label in steps]
        yield "  ".join([f"    {ranks} {len(rules)}", *rules])
