"""How long a collective takes, where that time goes, and what it sends."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simcore.algorithms.registry import resolve
from simcore.arrays import Floats, Ints
from simcore.cases import MAX_RANKS, Case, check_whole, plan, run_cases
from simcore.errors import InputError, TooLarge
from simcore.explanation import Explanation, explain_case
from simcore.network import Platform
from simcore.schedule.expand import Expansion, message_amounts
from simcore.schedule.operations import MAX_HELD
from simcore.status import Status


@dataclass(frozen=True, eq=False)
class Messages:
    """Every message of a call, empty ones too. Each rank's are in the order in which it posts them."""

    src: Ints
    dst: Ints
    nbytes: Ints

    def __len__(self) -> int:
        return self.src.size


def simulate(
    platform: Platform,
    collective: str,
    algorithm: str | Callable[..., None],
    hosts: Sequence[str],
    sizes: Iterable[int],
    *,
    root: int = 0,
    element_bytes: int = 8,
    weights: ArrayLike | None = None,
    accuracy: str = "exact",
    **parameters: int,
) -> Floats:
    """The seconds until the last rank returns from a collective, for each size.

    The time is NaN where the algorithm does not apply, and infinite where one of the catalogue deadlocks. A function
    is checked as in a sweep: if it deadlocks, or moves or reduces too little, InputError gives the size and the fault.

    Args:
        platform, collective: What `load_platform` returns, and a name such as "allreduce".
        algorithm: A label such as "openmpi.chain(fanout=2)", or a function `f(comm, call, *, parameter=default)`.
        hosts: The host of each rank. Repeat a name for several ranks on a node.
        sizes: Bytes of the buffer for bcast, reduce, allreduce and the scans, and otherwise of one block.
        root, element_bytes: The root's rank, and the size of an element. A size rounds up to whole elements.
        weights: For a v-collective, multiplies the size: for each rank, or in alltoallv for each pair.
        accuracy: "exact" or "fast", which warns of any time that it cannot vouch for.
        **parameters: The algorithm's parameters, such as `segment=8192`. They override the label's.

    Example:
        >>> keys = {"topology": "crossbar", "nodes": 4, "bandwidth": "1GB/s", "latency": "1us"}
        >>> platform = simcore.load_platform(keys)
        >>> def chain(comm, call):
        ...     comm.recv(comm.rank - 1)
        ...     comm.send(comm.rank + 1, call.nbytes)
        >>> simcore.simulate(platform, "bcast", chain, platform.hosts, [10**6]).round(4)
        array([0.003])
    """
    found, parameters = resolve(collective, algorithm, parameters)
    indices = platform.host_indices(_listed(hosts))
    case = Case(platform, found, indices, _listed(sizes), root, element_bytes, weights, parameters)
    (outcomes,) = run_cases([case], accuracy, check=callable(algorithm), note_shares=False)
    for size, outcome in zip(case.sizes, outcomes, strict=True):
        if outcome.error:
            raise outcome.error
        if callable(algorithm) and outcome.status == Status.INVALID:
            raise InputError(_invalid(case, size, outcome.reason))
    if unsure := [at for at, outcome in enumerate(outcomes) if outcome.status == Status.UNSURE]:
        listed, reason = ", ".join(f"{case.sizes[at]:,}" for at in unsure), outcomes[unsure[0]].reason
        warnings.warn(f'{found.name} is unsure at {listed} bytes: {reason}; use accuracy="exact"', stacklevel=2)
    return np.array([outcome.seconds for outcome in outcomes], float)


def explain(
    platform: Platform,
    collective: str,
    algorithm: str | Callable[..., None],
    hosts: Sequence[str],
    size: int,
    *,
    root: int = 0,
    element_bytes: int = 8,
    weights: ArrayLike | None = None,
    accuracy: str = "exact",
    **parameters: int,
) -> Explanation:
    """Where the time of one call goes. Raises NotApplicable if the algorithm refuses it, and InputError in a deadlock.

    An invalid algorithm is explained too, and `fault` says what is wrong. For a function that is also a warning.

    Args:
        size: One of the `sizes` of `simulate`.
        platform, collective, algorithm, hosts, root, element_bytes, weights, accuracy, **parameters: As for `simulate`.

    Example:
        >>> keys = {"topology": "crossbar", "nodes": 4, "bandwidth": "1GB/s", "latency": "1us"}
        >>> platform = simcore.load_platform(keys)
        >>> why = simcore.explain(platform, "bcast", "openmpi.basic_linear", platform.hosts, 10**6)
        >>> round(why.contention, 4), why.busiest_links[0].senders
        (0.002, [0])
    """
    found, parameters = resolve(collective, algorithm, parameters)
    indices = platform.host_indices(_listed(hosts))
    case = Case(platform, found, indices, [size], root, element_bytes, weights, parameters)
    explanation = explain_case(case, accuracy)
    if callable(algorithm) and explanation.fault:
        warnings.warn(_invalid(case, size, explanation.fault), stacklevel=2)
    return explanation


def messages(
    collective: str,
    algorithm: str | Callable[..., None],
    ranks: int,
    size: int,
    *,
    hosts: Sequence[str] | None = None,
    root: int = 0,
    element_bytes: int = 8,
    weights: ArrayLike | None = None,
    **parameters: int,
) -> Messages:
    """What one call sends, whether or not that is valid. Raises NotApplicable if the algorithm refuses the call.

    Args:
        ranks, hosts: The rank count, and any name for each rank's node. By default each rank is alone on its node.
        collective, algorithm, size, root, element_bytes, weights, **parameters: As for `simulate`, with one size.

    Example:
        >>> simcore.messages("bcast", "openmpi.pipeline", ranks=4, size=4096).dst
        array([1, 2, 3])
    """
    ranks = check_whole("ranks", ranks, 1, MAX_RANKS)
    if hosts is not None and np.shape(hosts) != (ranks,):
        raise InputError(f"hosts must list a name for each of the {ranks} ranks, not {np.size(hosts)}")
    found, parameters = resolve(collective, algorithm, parameters)
    nodes = np.arange(ranks) if hosts is None else np.unique(np.asarray(hosts), return_inverse=True)[1]
    schedule, _ = plan(found, parameters, nodes, size, root, element_bytes, weights)
    parts, total = [], 0
    for table in Expansion(schedule, local_work=False).windows():
        sends = table.take(table.sends)
        if (total := total + len(sends)) > MAX_HELD:
            raise TooLarge(f"{found.name} on {ranks:,} ranks sends more than {MAX_HELD:,} messages, too many to list")
        nbytes = message_amounts(schedule, sends)(schedule.amounts).astype(np.int64)
        parts.append((sends.rank, sends.peer % ranks, nbytes))
    return Messages(*map(np.concatenate, zip(*parts, strict=True)))


def _listed(values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError("hosts and sizes must be lists: a host name for each rank, and sizes in bytes")
    return list(values)


def _invalid(case: Case, size: int, fault: str) -> str:
    return f"{case.algorithm.name} is not a valid {case.algorithm.collective} of {size:,} bytes: {fault}"
