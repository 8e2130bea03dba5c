"""What a user must know and type to apply a table."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from simcore.units import format_time
from sweeper.inputs.wording import count
from sweeper.libraries.assumptions import ASSUMPTIONS, Flaw
from sweeper.libraries.mpich import flags as mpich_flags
from sweeper.libraries.mpich import tree
from sweeper.libraries.openmpi import flags as openmpi_flags
from sweeper.libraries.openmpi.catalog import Version
from sweeper.libraries.policy import OLDEST, Policy, version_text
from sweeper.libraries.safety import Hazard, admitted
from sweeper.libraries.table import ENDLESS, Table
from sweeper.selection.contest import TIE
from sweeper.selection.selection import Replayed, Selection

FILE_NAMES = {"openmpi": "rules.txt", "openmpi-json": "rules.json", "mpich": "tuning.json"}
_NAMED = 4
_BASELINES = {
    "openmpi": "The default here is the decision of Open MPI's coll/tuned. A plain mpirun may use han (from 5.0) or "
    "hcoll, which were not simulated. han keeps the calls that have no rule; the file's flags turn hcoll off.",
    "mpich": "The default here is MPICH's own tree. A plain mpiexec uses the device's node-aware collectives first, "
    "which were not simulated and which the file's variables turn off.",
}


def launch(table: Table, path: Path | str, version: Version = ()) -> list[str]:
    """The parts of the command that runs a program under a file. A `path` that is text is taken as shell syntax."""
    file = path if isinstance(path, str) else shlex.quote(str(path.absolute()))
    if table.library == "mpich":
        return [*(f"{name}={value}" for name, value in mpich_flags.loading(file).items()), "mpiexec ./app"]
    words = openmpi_flags.loading(file, table, version)
    return ["mpirun", *(" ".join(words[at : at + 3]) for at in range(0, len(words), 3)), "./app"]


def pick(name: str, value: object) -> list[str]:
    """The option of `select` that picks one value of a dimension."""
    if name in ("platform", "ranks_per_node", "workload"):
        return [f"--{name.replace('_', '-')}", str(value)]
    return ["--where", f"{name}={value}"]


def commands(selection: Selection, folder: Path | str) -> list[str]:
    """The shell lines that export the table and apply it; none if there is nothing to apply."""
    table, policy = selection.table, selection.policy
    if not table.rule_count or selection.library not in ("openmpi", "mpich", "simgrid"):
        return []
    words = ["collsweep", "select", str(folder)]
    for name, value in selection.place.items():
        words += [word for own in (value if isinstance(value, list) else [value]) for word in pick(name, own)]
    words += ["--robust"] * any(isinstance(value, list) for value in selection.place.values())
    words += ["--max-regret", f"{policy.max_regret * 100:g}%"] * (policy.max_regret != Policy().max_regret)
    words += ["--library-version", version_text(policy.version)] if policy.version else []
    words += [f"--{name}" for name in sorted(policy.assumes)]
    if table.library == "simgrid":
        return [shlex.join([*words, "--format", "simgrid"])]
    form = "openmpi-json" if table.library == "openmpi" and policy.version_of("openmpi") >= (6,) else table.library
    export = shlex.join([*words, "--format", form, "--out", FILE_NAMES[form]])
    return [export, " ".join(launch(table, f'"$PWD/{FILE_NAMES[form]}"', policy.version or ()))]


def notes(selection: Selection) -> list[str]:
    """Sentences to show with a derived table."""
    found = [*undecided(selection), *map(_replay_note, selection.replays), *_measured_notes(selection)]
    found += [f"Left out, as {reason}: {_some(labels)}." for reason, labels in selection.left_out.items()]
    found += _assumption_notes(selection)
    if selection.choices and selection.score().gain is None:
        exports = " `collsweep select` simulates it before it makes a rule." if selection.library in OLDEST else ""
        found.append(
            f"Sweep {selection.table.default} too, to see the gain and to keep it wherever it is good enough.{exports}"
        )
    limit = selection.policy.max_regret
    over = [name for name in selection.contests if selection.score(name).worst_regret > limit + 1e-6]
    if whole := [name for name in over if selection.contests[name].sizeless and name != "barrier"]:
        found.append(
            f"Regret passes the limit in {_some(whole)}: the library cannot safely choose by size there, "
            "so one algorithm serves all sizes."
        )
    if others := [name for name in over if name not in whole]:
        found.append(f"Regret passes the limit in {_some(others)}: no one choice suits all that the table serves.")
    return found + warnings(selection.table, selection.policy.version)


def undecided(selection: Selection) -> list[str]:
    return [
        f"No rule is made at {count(points, 'point')}, which the figures leave out: {reason}."
        for reason, points in selection.undecided.items()
    ]


def _assumption_notes(selection: Selection) -> Iterator[str]:
    gain = selection.score().gain or 1
    gains = selection.gains_assuming()
    for names, more in gains.items():
        options = " ".join(f"--{name}" for name in names)
        if round(more, 2) <= round(gain, 2):
            yield from [f"{options} would add nothing to the gain."] if len(names) == 1 else []
        elif len(names) == 1:
            yield f"{options} would raise the gain from {gain:.2f}x to {more:.2f}x. Add it if {ASSUMPTIONS[names[0]]}."
        elif round(more, 2) > max(round(gains[name,], 2) for name in names):
            yield f"Both would raise it to {more:.2f}x."


def _replay_note(replay: Replayed) -> str:
    place = ", ".join(str(at) for name, at in replay.place.items() if name != "workload")
    loss = " What wins a call alone loses in the application, so keep the default there." * (replay.gain * TIE < 1)
    return (
        f"Replayed on {place}, {replay.place['workload']} takes {format_time(replay.seconds)}, and "
        f"{format_time(replay.default_seconds)} under the default: a gain of {replay.gain:.2f}x.{loss}"
    )


def _measured_notes(selection: Selection) -> Iterator[str]:
    measured = [own for own in selection.choices if own.curves.has_measured(own.size)]
    if simulated := [own for own in measured if not own.curves.was_measured(own.label, own.size)]:
        named = _some(list(dict.fromkeys(f"{own.curves.collective} {own.label}" for own in simulated)))
        yield (
            f"At {len(simulated):,} of {count(len(measured), 'point')} with measurements, the choice has only a "
            f"simulated time, raised by as much as the measurements exceed theirs: {named}. Measure those too."
        )


def baselines(libraries: Iterable[str]) -> list[str]:
    """What a gain is over, where that is not what the library does out of the box."""
    return [_BASELINES[library] for library in libraries if library in _BASELINES]


def warnings(table: Table, version: Version | None = None) -> list[str]:
    """What can go wrong under the table's rules."""
    unsafe = [f"Unsafe, and left out of an export: {text}" for text in explained(admitted(table, version)[1])]
    return [*unsafe, *limits(table)]


def explained(hazards: Sequence[Hazard]) -> list[str]:
    """A sentence for each flaw, with the option that lets its rules in."""
    by_flaw: dict[Flaw, list[str]] = {}
    for what, flaw in hazards:
        by_flaw.setdefault(flaw, []).append(what)
    return [
        f"{_some(names)} would break on {calls}."
        + (f" Add --{assumption} if {ASSUMPTIONS[assumption]}." if assumption else "")
        for (calls, assumption), names in by_flaw.items()
    ]


def limits(table: Table) -> Iterator[str]:
    """Where the library's file cannot follow the table."""
    for collective in table.rules if table.library == "mpich" else ():
        for block in tree.shaped(table, collective):
            ends = [sizes for sizes, label in block.stretches() if label != table.default]
            if any((sizes.first if sizes.last == ENDLESS else sizes.last) > tree.LARGEST for sizes in ends):
                yield (
                    f"MPICH's bounds end at 2GiB, so larger calls of {collective} keep the default "
                    f"(first at {block.ranks.first:,} ranks)."
                )
                break


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
