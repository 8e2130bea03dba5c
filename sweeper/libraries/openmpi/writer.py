"""Writes Open MPI's rules files: classic for 4.1 and 5.0, JSON for 6, and han's beside either, with their flags."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from simcore.algorithms.registry import lookup
from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs.json_file import format_json
from sweeper.libraries.assumptions import Version
from sweeper.libraries.blocks import READABLE_RANGES, Block, blocks, count_ranges
from sweeper.libraries.openmpi import algorithms
from sweeper.libraries.openmpi.algorithms import LARGEST_INT, TIMES_RANKS
from sweeper.libraries.openmpi.reader import HEADER, Line
from sweeper.libraries.table import ENDLESS, Span, Table

# Without the first, rules are ignored. The components in the second can outrank `tuned`. So does han, from 5.0.
ALWAYS = {"coll_tuned_use_dynamic_rules": 1, "coll": "^hcoll,ucc,adapt,sm"}
HAN_SUFFIX = ".han"
# For other collectives han counts sizes in its own way, so it hands over all sizes of a rank count that has a rule.
_HAN_BY_SIZE = ("allreduce", "bcast", "reduce")
_HAN_TAKES = (*_HAN_BY_SIZE, "allgather", "barrier", "gather", "scatter")
_HAN_TAKES_FROM_6 = (*_HAN_TAKES, "alltoall", "alltoallv")


def classic(table: Table, version: Version, header: Sequence[str] = ()) -> str:
    shaped = _checked_blocks(table, version, is_json=False)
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


def json_rules(table: Table, version: Version, header: Sequence[str] = ()) -> str:
    shaped = _checked_blocks(table, version, is_json=True)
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


def _checked_blocks(table: Table, version: Version, is_json: bool) -> dict[str, list[Block]]:
    """The blocks of each collective that has rules. Raises InputError for what this release's files cannot say."""
    if why := wrong_format(version, is_json):
        raise InputError(why)
    shaped = {}
    for collective in algorithms.COLLECTIVES:
        for label, _, _, layout in table.rules.get(collective, ()):
            if reason := algorithms.lacks(collective, label, version):
                raise InputError(f"{collective} {label}: {reason}; choose another algorithm or `library_version=`")
            if layout != "any":
                raise InputError(f"{collective} has rules for {layout} communicators only, which cannot be converted")
        found = blocks(table, collective, collective in TIMES_RANKS and not table.measures)
        for block in found:
            _check_block(collective, block, table)
        if any(step.algorithm != table.default for block in found for step in block.steps):
            shaped[collective] = [block for block in found if block.ranks.first <= LARGEST_INT]
    return shaped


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
    """The MCA settings that load the file. Job-wide ones are always set, because some builds have other defaults."""
    settings: dict[str, object] = {**ALWAYS, "coll_tuned_dynamic_rules_filename": file}
    if _taken_by_han(table, version):
        settings |= {"coll_han_use_dynamic_file_rules": 1, "coll_han_dynamic_rules_filename": f"{file}{HAN_SUFFIX}"}
    first: dict[str, Label] = {}
    for name in algorithms.COLLECTIVES:
        for label in dict.fromkeys(rule.algorithm for rule in table.rules.get(name, ())):
            if job_wide := (record := algorithms.tuned(name, label)).job_wide:
                other, value = first.setdefault(job_wide.setting, label), record.job_value(label)
                if settings.setdefault(job_wide.setting, value) != value:
                    raise InputError(f"{name} has {other} and {label}, but a job has one such value; keep one")
    return settings


def mca(settings: Mapping[str, object]) -> list[str]:
    return [word for name, value in settings.items() for word in ("--mca", name, str(value))]


def _taken_by_han(table: Table, version: Version) -> list[str]:
    """The collectives with rules that han would take. han drops a file that names any other."""
    names = _HAN_TAKES_FROM_6 if version >= (6,) else _HAN_TAKES
    return list(filter(table.changes, names))


def han_file(table: Table, version: Version) -> dict[str, str]:
    """By its suffix, the file that makes han hand a table's calls to `tuned` and keep all others, if that is needed.

    From 5.0, han takes some collectives on several nodes, and `tuned`'s rules then do not see them. Turning han off
    would give the calls without a rule to `tuned`'s own decision, which breaks some that han gets right.
    """
    if not (collectives := _taken_by_han(table, version)):
        return {}
    lines = [str(len(collectives))]
    for collective in collectives:
        found = dict(_han_blocks(table, collective))
        lines += [f"{collective} 1 global_communicator {len(found)}", *(f"  {n} {steps}" for n, steps in found.items())]
    return {HAN_SUFFIX: "\n".join([*lines, ""])}


def _han_blocks(table: Table, collective: str) -> Iterator[tuple[int, str]]:
    """Each block's least rank count, from 1, and its text: the number of steps, then each one's size and component."""
    before = None
    for block in (block for block in blocks(table, collective) if block.ranks.first <= LARGEST_INT):
        runs = groupby(block.steps, lambda step: "han" if step.algorithm == table.default else "tuned")
        steps = [f"{next(run).size} {component}" for component, run in runs]
        if collective not in _HAN_BY_SIZE and len(steps) > 1:
            steps = ["0 tuned"]
        if before != (before := steps):
            yield max(block.ranks.first, 1), f"{len(steps)}  {'  '.join(steps)}"
