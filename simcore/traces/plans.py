"""The schedule that a selector gives each of a trace's calls."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from simcore.algorithms.call import Call, Named, Selector, build, nested
from simcore.algorithms.patterns.nodes import leaders, within_nodes
from simcore.algorithms.registry import Algorithm
from simcore.arrays import Ints
from simcore.errors import InputError, NotApplicable, TooLarge
from simcore.schedule import Comm, Schedule, world
from simcore.traces.calls import TraceCall
from simcore.traces.trace import Trace

MAX_CALL_STEPS = 1 << 24

_SIMGRID_SELECTORS = (Named("simgrid.ompi"), Named("simgrid.mpich"))
# What these two can reach that asks SimGrid for the communicators within and across nodes.
_ASK_FOR_NODES = {
    *((collective, "simgrid.mpich") for collective in ("allreduce", "bcast", "reduce")),
    ("bcast", "simgrid.mvapich2_knomial_intra_node"),
    ("bcast", "simgrid.SMP_linear"),
}


@dataclass(frozen=True, eq=False)
class Plans:
    schedules: list[Schedule]
    sequence: Ints  # Which of them runs first, second...
    calls: list[Call]  # The trace's distinct calls, as the first of the schedules were built from them.


def plan_calls(trace: Trace, hosts: Ints, selector: Selector, overhead: float) -> Plans:
    """Every call takes `overhead` seconds more. Raises NotApplicable if a chosen algorithm refuses its call."""
    schedules, calls, sequence = [], [], trace.sequence.copy()
    # A selector with a `default` stands for a tuning file, which no library applies to non-blocking collectives.
    untuned = Named(selector.default) if hasattr(selector, "default") else selector
    for index, made in enumerate(trace.all_calls):
        try:
            schedule, call = _plan(made, hosts, selector if made.blocking else untuned, overhead)
        except (NotApplicable, InputError) as refusal:
            raise type(refusal)(f"{trace.where_called(index)}: {made.name} {refusal}") from None
        schedules.append(schedule)
        calls.append(call)
    for index, made in _in_order(trace) if selector in _SIMGRID_SELECTORS else ():
        schedule, _ = _plan(made, hosts, first_use := _FirstUse(selector), overhead)
        if first_use.done:
            sequence[(sequence == index).argmax()] = len(schedules)
            schedules.append(schedule)
            break
    return Plans(schedules, sequence, calls)


def _in_order(trace: Trace) -> list[tuple[int, TraceCall]]:
    """The distinct blocking calls, as they are first made."""
    indices = dict.fromkeys(trace.sequence.tolist())
    return [(index, trace.all_calls[index]) for index in indices if trace.all_calls[index].blocking]


def _plan(made: TraceCall, hosts: Ints, selector: Selector, overhead: float) -> tuple[Schedule, Call]:
    call = made.under(selector)
    algorithm, parameters = selector(made.collective, world(hosts)[0], call)
    if not made.blocking:
        algorithm = _forked(algorithm)
    if overhead:
        algorithm = _preceded(algorithm, lambda comm, _: comm.sleep(overhead))
    schedule = build(algorithm, parameters, hosts, call)
    if schedule.slots > MAX_CALL_STEPS:
        raise TooLarge(
            f"{call.runs} takes {schedule.slots:,} steps for {made.size:,} bytes, past the limit of "
            f"{MAX_CALL_STEPS:,}; check the count"
        )
    return schedule, call


def _forked(algorithm: Algorithm) -> Algorithm:
    """On strand 1, beside the rank's program. `Program` moves the join to the collective's wait."""

    def beside(comm: Comm, call: Call, **parameters: int) -> None:
        strand = comm.fork()
        algorithm.build(strand, call, **parameters)
        comm.join(strand)

    return replace(algorithm, build=beside)


def _preceded(algorithm: Algorithm, prelude: Callable[[Comm, Call], None]) -> Algorithm:
    def both(comm: Comm, call: Call, **parameters: int) -> None:
        prelude(comm, call)
        algorithm.build(comm, call, **parameters)

    return replace(algorithm, build=both)


@dataclass
class _FirstUse:
    """A selector that builds SimGrid's node communicators before the first algorithm that asks for them."""

    selector: Selector
    done: bool = False

    def __call__(self, collective: str, comm: Comm, call: Call) -> tuple[Algorithm, Mapping[str, int]]:
        algorithm, parameters = self.selector(collective, comm, call)
        if not self.done:
            build(algorithm, parameters, comm.node, probe := replace(call, selector=self.selector, trail=[]))
            entered_here = {
                (collective, entered.algorithm.name) for entered in probe.trail if entered.depth == call.depth
            }
            if entered_here & _ASK_FOR_NODES:
                self.done, algorithm = True, _preceded(algorithm, _find_nodes)
        return algorithm, parameters


def _find_nodes(comm: Comm, call: Call) -> None:
    """The ranks learn each other's leader, whether all nodes are equally full, and whether ranks lie in blocks."""
    number = call.of(1, element_bytes=4)
    nested(comm, "allgather", number, "simgrid.ring")
    nested(leaders(comm), "allgather", number, "simgrid.ring")
    for node in within_nodes(comm):
        nested(node, "bcast", number, "simgrid.scatter_LR_allgather")
    nested(comm, "allreduce", number, "simgrid.default")
