"""What a user must know and type to apply a table."""

import math
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from simcore.labels import TABLE, Label
from simcore.units import format_size
from sweeper.experiment.received import TIMINGS
from sweeper.inputs.profile import PROMISES
from sweeper.inputs.wording import count, some, typed_value, version_text
from sweeper.libraries.assumptions import ASSUMPTIONS, Version, as_keyword, explained
from sweeper.libraries.policy import MAX_REGRET, without_unsafe
from sweeper.libraries.registry import LIBRARIES, WITH_FILES
from sweeper.libraries.table import Table
from sweeper.reporting.savings import replay_note
from sweeper.reporting.text.profiles import promise_notes
from sweeper.results.reader import Result
from sweeper.results.slices import Place
from sweeper.selection.band import Loss
from sweeper.selection.doubts import doubt_ranges, points_in_doubt
from sweeper.selection.selection import Choice, Selection
from sweeper.selection.tables import PLACE_KEYWORDS


def source_of(result: Result) -> str:
    """What commands call the result."""
    return str(result.folder if result.path.name == TIMINGS else result.path)


def place_options(place: Place) -> Iterator[str]:
    """The options of a command that pick the place."""
    for name, values in place.items():
        for value in values if isinstance(values, list) else [values]:
            yield f"--{name.replace('_', '-')}" if name in PLACE_KEYWORDS else "--where"
            yield str(value) if name in PLACE_KEYWORDS else f"{name}={typed_value(name, value)}"


def commands(selection: Selection, folder: Path | str) -> list[str]:
    """The shell lines that export the table and apply it; none if there is nothing to apply."""
    table, policy = selection.table, selection.policy
    if not table.rule_count or not (library := LIBRARIES.get(selection.library)):
        return []
    words = ["collsweep", "select", str(folder), *place_options(selection.place)]
    if any(isinstance(value, list) for value in selection.place.values()):
        words.append("--robust")
    if policy.max_regret != MAX_REGRET:
        words += ["--max-regret", f"{policy.max_regret * 100:g}%"]
    if policy.min_gain is not None:
        words += ["--min-gain", f"{policy.min_gain * 100:g}%"]
    if policy.version:
        words += ["--library-version", version_text(policy.version)]
    format = library.format_for(policy.version)
    words += [*(f"--{name}" for name in sorted(policy.assumes)), "--format", format]
    if not library.loads_files:
        return [shlex.join(words)]
    file = library.formats[format]
    launch = library.launch(replace(table, made_for=selection.made_for), f'"$PWD/{file}"', policy.version or ())
    return [shlex.join([*words, "--out", file]), " ".join(launch)]


def comparisons(selection: Selection, times: str = "x") -> list[str]:
    return [
        f"{label} takes {mean:.2f}{times} this table's time in the geometric mean, and {worst:.2f}{times} at worst."
        for label, (mean, worst) in selection.against_swept_tables().items()
    ]


def baselines(libraries: Iterable[str]) -> list[str]:
    """What a gain is over."""
    return [WITH_FILES[name].baseline for name in libraries if name in WITH_FILES]


def warnings(table: Table, version: Version | None = None) -> list[str]:
    """What can go wrong under the table's rules."""
    unsafe = [f"Unsafe, and left out of an export: {text}" for text in explained(without_unsafe(table, version)[1])]
    return [*unsafe, *LIBRARIES[table.library].limits(table)]


def notes(selection: Selection) -> list[str]:
    """Sentences to show with a derived table."""
    found = [*uncompared(selection), *map(replay_note, selection.replays), *_measured_notes(selection)]
    found += [*_doubt_notes(selection), *_reach_notes(selection)]
    found += [f"Left out, as {reason}: {some(labels)}." for reason, labels in selection.left_out.items()]
    found += _assumption_notes(selection)
    if selection.choices and selection.score().gain is None:
        exports = " `select` simulates it before it makes a rule." if selection.library in WITH_FILES else ""
        found.append(
            f"Sweep {selection.table.default} too, to see the gain and to keep it wherever it is good enough.{exports}"
        )
    over = sorted({choice.curves.collective for choice in selection.choices if _passes_limit(selection, choice)})
    if whole := [name for name in over if selection.grids[name].sizeless and name != "barrier"]:
        found.append(
            f"Regret passes the limit in {some(whole)}: the library cannot safely choose by size there, "
            "so one algorithm serves all sizes."
        )
    if others := [name for name in over if name not in whole]:
        why = "no one choice suits all that the table serves"
        if selection.grids[others[0]].is_weighted:
            why = "a rule cannot tell layouts of one rank count apart, and must slow none of them"
        found.append(f"Regret passes the limit in {some(others)}: {why}.")
    return found + warnings(selection.table, selection.policy.version)


def _passes_limit(selection: Selection, choice: Choice) -> bool:
    min_gain = selection.grids[choice.curves.collective].min_gain(choice.curves, choice.size)
    return (
        math.isfinite(choice.seconds)
        and choice.calls != 0
        and choice.regret > max(selection.policy.max_regret, min_gain) + 1e-6
    )


def _doubt_notes(selection: Selection) -> Iterator[str]:
    if not (ranges := list(doubt_ranges(selection))):
        return
    errors, gains = ([getattr(each, name) for each in ranges] for name in ("error", "min_gain"))
    said = f"By its fit, the platform's times are off by {_shares(errors)} here, and a rule must gain {_shares(gains)}."
    if points := points_in_doubt(selection):
        said += f" For that doubt, {count(points, 'point')} {'keeps' if points == 1 else 'keep'} the default."
    yield said
    if beyond := [each for each in ranges if each.beyond]:
        ways = ", ".join(dict.fromkeys(way for each in beyond for way in each.beyond))
        yield (
            f"The platform extrapolates at {sum(each.points for each in beyond):,} of "
            f"{count(sum(each.points for each in ranges), 'point')}, in: {ways}. `collsweep calibrate --plan` on the "
            "result measures the calls that are most in doubt."
        )


def _shares(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{end:.0%}" for end in (min(values), max(values))))


def _reach_notes(selection: Selection) -> Iterator[str]:
    """Which calls the rules reach, and what is known of those that were not swept."""
    table, audit, library = selection.table, selection.audit, WITH_FILES.get(selection.library)
    if not (library and table.rule_count):
        return
    first, *others = library.releases(selection.policy.version)
    if others and table.plain:
        also = " or ".join(map(version_text, others))
        yield (
            f"Gains are over {library.title} {version_text(first)}, and no rule loses to {also}. "
            "With `library_version=` a table for just one of them may gain more."
        )
        if any(replay.profile and replay.profile.release(library.name) for replay in selection.replays):
            yield "The saving, and the gains of the profile's calls, are over the release that it was recorded on."
    if table.multiple_of > 1:
        yield f"Rules apply only to multiples of {table.multiple_of:,} ranks."
    if not audit:
        yield "No audit was made, so a rule may be slower than a plain run on calls that were not swept."
        return
    said = f"The audit compared {count(audit.calls, 'call')} beside the swept ones with a plain run."
    if audit.losses:
        (collective, layout, size, ruled, _), label, slowdown = max(audit.losses, key=_severity)
        call = f"{collective} of {format_size(size)} on {layout.nodes:,} x {layout.ranks_per_node:,} ranks"
        call += " from another root" if layout.other_root else ""
        in_place = collective in library.unsized_calls and ruled.label != label and Label(ruled.label).family != TABLE
        call += " in place, without a send count," if in_place else ""
        why = f"take {slowdown:.2f}x as long" if math.isfinite(slowdown) else "have no sure time"
        said += f" It took the rule from {count(len(audit.losses), 'swept point')}: under {label}, {call} would {why}."
    yield said


def _severity(loss: Loss) -> float:
    return loss.slowdown if math.isfinite(loss.slowdown) else 0


def uncompared(selection: Selection) -> Iterator[str]:
    """Where the table may lack a rule, or have a worse one, for want of a time."""
    for reason, points in selection.undecided.items():
        yield f"No rule is made at {count(points, 'point')}, which the figures leave out: {reason}."
    if leaders := selection.unsure_leaders():
        named = some(list(dict.fromkeys(f"{choice.curves.collective} {label}" for choice, label in leaders)))
        yield (
            f"At {count(len(leaders), 'point')} the least time by far is unsure, and so makes no rule: {named}. "
            "Sweep those points with accuracy=exact."
        )


def _assumption_notes(selection: Selection) -> Iterator[str]:
    # Auditing a table for each promise would take several times as long, so these gains are all from before it.
    narrowed = selection.audit and selection.audit.losses
    gain = (selection.under(selection.policy) if narrowed else selection).score().gain or 1
    gains = selection.gains_assuming()
    for profile in dict.fromkeys(replay.profile for replay in selection.replays if replay.profile):
        yield from promise_notes(profile)
        broken = {promise.replace("_", "-") for promise in PROMISES if profile.breaking(promise)}
        gains = {names: more for names, more in gains.items() if broken.isdisjoint(names)}
    what = "the gain before the audit" if narrowed else "the gain"
    for names, more in gains.items():
        options = " ".join(map(as_keyword, names))
        if round(more, 2) <= round(gain, 2):
            yield from [f"{options} would add nothing to the gain."] if len(names) == 1 else []
        elif len(names) == 1:
            yield f"{options} would raise {what} from {gain:.2f}x to {more:.2f}x. Add it if {ASSUMPTIONS[names[0]]}."
        elif round(more, 2) > max(round(gains[name,], 2) for name in names):
            yield f"Both would raise it to {more:.2f}x."


def _measured_notes(selection: Selection) -> Iterator[str]:
    if names := [
        name for name, grid in selection.grids.items() if any(curve.measured_default for curve in grid.curves)
    ]:
        yield (
            f"A plain run of {some(names)} cannot be simulated. Its times are measured ones, or lie between those, and "
            "no rule reaches a call without one near by."
        )
    measured = [choice for choice in selection.choices if choice.curves.has_measured(choice.size)]
    if simulated := [choice for choice in measured if not choice.curves.was_measured(choice.label, choice.size)]:
        named = some(list(dict.fromkeys(f"{choice.curves.collective} {choice.label}" for choice in simulated)))
        yield (
            f"At {len(simulated):,} of {count(len(measured), 'point')} with measurements, the choice has only a "
            f"simulated time, raised by as much as the measurements exceed theirs: {named}. Measure those too."
        )
