"""Replaying an application's trace, and tuning for it."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import simcore
from simcore.algorithms.call import Selector
from simcore.errors import InputError
from sweeper.api.arguments import File, Name, PlatformSpec, public
from sweeper.execution.replays import Replay, selector_of
from sweeper.execution.runner import DaskClient
from sweeper.execution.timing import CellTimer
from sweeper.experiment.algorithms.candidate import table_candidate
from sweeper.experiment.algorithms.entries import parse_entry
from sweeper.experiment.files import Files
from sweeper.experiment.platforms import given_platform
from sweeper.experiment.workloads import DEFAULT_SELECTOR, TraceWorkload
from sweeper.inputs import values
from sweeper.inputs.files import DEFAULT_CACHE
from sweeper.inputs.placement import Placement
from sweeper.libraries.assumptions import assumed
from sweeper.libraries.policy import Policy
from sweeper.libraries.registry import LIBRARIES
from sweeper.libraries.table import Table
from sweeper.reporting.text.replays import ReplayReport, replay_record

log = logging.getLogger(__name__)


@public
def replay(
    trace: Name,
    *,
    platform: PlatformSpec = "fat-tree",
    hostfile: Name | None = None,
    ranks_per_node: int | None = None,
    placement: str | None = None,
    selector: Name | None = None,
    tune: str | None = None,
    dialect: str | None = None,
    accuracy: str = "exact",
    commutative: bool | None = None,
    uniform_types: bool = False,
    all_ranks: bool = False,
    cache: File | None = DEFAULT_CACHE,
    client: "DaskClient | None" = None,
) -> ReplayReport:
    """Replays a SimGrid trace. Under a table it also runs without its rules, which gives the gain.

    Args:
        trace: A time-independent trace, or its index.
        platform, accuracy: As in a sweep.
        hostfile, ranks_per_node: One of them places the ranks.
        placement: As in a sweep, such as a Slurm node list. It goes with `ranks_per_node`.
        selector: A default, an algorithm or a table's file; "simgrid.default" unless there is `tune`.
        tune: The library for which to derive a table of the trace's calls.
        dialect: "current", "3.20-3.28" or "no-tags". By default it is detected.
        commutative, uniform_types, all_ranks, cache, client: For `tune`, as for `select`.

    Example:
        >>> sweeper.replay("app.txt", tune="openmpi").table.export("rules.txt")
    """
    if (selector and tune) or (hostfile and ranks_per_node):
        raise InputError("give only one of `selector=` and `tune=`, and of `hostfile=` and `ranks_per_node=`")
    if hostfile and placement:
        raise InputError("`hostfile=` and `placement=` both place the ranks; keep one")
    allocation = values.optional("placement", placement, Placement.parse) or Placement()
    files, name = Files(), str(trace)
    source = given_platform(platform)
    entry = values.keyword("selector", str(selector or DEFAULT_SELECTOR), partial(parse_entry, files=files))
    listed = (files.read(str(hostfile)), str(hostfile)) if hostfile else None
    workload = TraceWorkload(
        name, name, (entry,), allocation, files.read_trace(name), ranks_per_node, listed, dialect, all_ranks
    )
    candidate, *others = workload.selectors()
    if others:
        raise InputError(f"`selector={str(selector)!r}` matches several; name one, or sweep them with `workloads:`")
    loaded, table = source.load(), None
    allocation.check(loaded)
    placed = workload.hosts(loaded, allocation)
    for warning in (*loaded.warnings, *(f"warning: {text}" for text in workload.trace.warnings)):
        log.warning("%s", warning)
    if tune:
        # These import xarray, whose 0.25 s and 60 MB a plain replay need not pay.
        from sweeper.reporting.selection_table import SelectionTable
        from sweeper.selection.derive import derive
        from sweeper.selection.traces import Traced

        if not workload.trace.calls:
            raise InputError(f"{name} calls no collective that is blocking and has a known size; drop `tune=`")
        workload.check_tunable()
        library, timer = values.choice(tune, "library", LIBRARIES), CellTimer(cache, client=client)
        place = {"workload": Path(name).stem, "platform": loaded.name}
        application = Traced(place, Replay(workload.trace, source, placed, candidate, accuracy))
        policy = Policy(assumes=assumed(commutative, uniform_types))
        selection = replace(derive(list(application.curves(library, {}, timer)), library, policy, timer), place=place)
        inputs = [*(file.name for file in workload.files), hostfile, source.name, cache]
        table = SelectionTable(Path(name), [selection], inputs=inputs)
        candidate = table_candidate(selection.table)
    hosts, chosen = [loaded.hosts[host] for host in placed.tolist()], selector_of(candidate)
    selectors: dict[str, str | Selector] = {candidate.label: chosen}
    if isinstance(chosen, Table):
        selectors[chosen.plain or chosen.default] = Table({}, chosen.library, plain=chosen.plain)
    run = partial(simcore.replay, loaded, workload.trace, hosts, accuracy=accuracy)
    replays = {label: run(selector) for label, selector in selectors.items()}
    return ReplayReport(replay_record(workload.trace, loaded.name, hosts, replays), table)
