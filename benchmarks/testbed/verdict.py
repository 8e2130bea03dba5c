"""What the launches' times show, as Markdown, and the targets that they miss."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean, median, quantiles

from benchmarks.testbed.cases import MOST_ERROR, PLAIN, PROMISED, PROMISES, UNPROMISED, Call, Case, Findings, Times
from simcore.units import format_size
from sweeper.libraries.registry import title_of

_TITLES = {PROMISED: "both", UNPROMISED: "none"}


def gains(times: Times, variant: str) -> dict[Call, float]:
    return {call: median(launches[PLAIN]) / median(launches[variant]) for call, launches in times.items()}


def slower(times: Times, variant: str) -> list[Call]:
    """The calls whose fastest launch under the files took longer than their slowest plain one."""
    return [call for call, launches in times.items() if min(launches[variant]) > max(launches[PLAIN])]


def misses(case: Case, times: Times, errors: Sequence[float]) -> Iterator[str]:
    where = f"{title_of(case.library)} on {case.layout.title}"
    if median(errors) > MOST_ERROR:
        yield f"{where} is predicted with a median error of {median(errors):.1%}"
    if case.target and (mean := geometric_mean(gains(times, PROMISED).values())) < case.target:
        yield f"{where} gains {mean:.2f}x, and not {case.target}x"
    for variant in PROMISES:
        for call in slower(times, variant):
            yield f"{where}, promises {_TITLES[variant]}: {_name(call)} runs at {gains(times, variant)[call]:.2f}x"


def table(results: Mapping[Case, Findings]) -> Iterator[str]:
    yield "| Library | Layout | Promises | Mean gain | Target | Best call | Worst call | Slower calls | Spread |"
    yield "|---|---|---|--:|--:|--:|--:|--:|--:|"
    for case, (times, _) in results.items():
        for variant in PROMISES:
            found = gains(times, variant).values()
            target = f"{case.target}x" if case.target and variant == PROMISED else ""
            spread = median(_spread(launches[name]) for launches in times.values() for name in (PLAIN, variant))
            yield (
                f"| {title_of(case.library)} | {case.layout.title} | {_TITLES[variant]} | "
                f"{geometric_mean(found):.2f}x | {target} | {max(found):.2f}x | {min(found):.2f}x | "
                f"{len(slower(times, variant))} of {len(times)} | {100 * spread:.0f} % |"
            )


def errors(results: Mapping[Case, Findings]) -> Iterator[str]:
    yield "| Library | Layout | Cells | Median error | 9 in 10 within |"
    yield "|---|---|--:|--:|--:|"
    rows = {f"{title_of(case.library)} | {case.layout.title}": found.errors for case, found in results.items()}
    rows["all | "] = [share for found in results.values() for share in found.errors]
    for name, shares in rows.items():
        yield f"| {name} | {len(shares)} | {100 * median(shares):.1f} % | {100 * quantiles(shares, n=10)[-1]:.0f} % |"


def calls(results: Mapping[Case, Findings]) -> Iterator[str]:
    yield "| Library | Layout | Call | Plain, ms | Both promises, ms | None, ms | Gain, both | Gain, none |"
    yield "|---|---|---|--:|--:|--:|--:|--:|"
    for case, (times, _) in results.items():
        for call, launches in times.items():
            cells = [f"{1e3 * min(launches[name]):.1f} to {1e3 * max(launches[name]):.1f}" for name in launches]
            cells += [f"{gains(times, variant)[call]:.2f}x" for variant in PROMISES]
            yield f"| {title_of(case.library)} | {case.layout.title} | {_name(call)} | {' | '.join(cells)} |"


def _spread(seconds: list[float]) -> float:
    return (max(seconds) - min(seconds)) / median(seconds)


def _name(call: Call) -> str:
    return f"{call[0]} of {format_size(call[1])}"
