"""The core's two questions: how long does a collective take, and what does it send?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from simcore.algorithms.registry import Algorithm, find
from simcore.arrays import Floats, Ints
from simcore.cases import MAX_RANKS, Case, check_whole, plan, run_cases
from simcore.errors import InputError, TooLarge
from simcore.labels import Label
from simcore.network import Platform
from simcore.schedule.expand import Expansion, message_amounts
from simcore.schedule.operations import MAX_HELD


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
    algorithm: str,
    hosts: Sequence[str],
    sizes: Iterable[int],
    *,
    root: int = 0,
    element_bytes: int = 8,
    weights: ArrayLike | None = None,
    accuracy: str = "exact",
    **parameters: int,
) -> Floats:
    """Seconds until the last rank returns, for each size in bytes. `hosts` names the host of each rank.

    The time is NaN where the algorithm does not apply, and infinite where its ranks deadlock.
    """
    if isinstance(hosts, str) or not (isinstance(hosts, Iterable) and isinstance(sizes, Iterable)):
        raise InputError("hosts and sizes must be lists: a host name for each rank, and sizes in bytes")
    found, parameters = _resolve(collective, algorithm, parameters)
    case = Case(platform, found, platform.host_indices(hosts), list(sizes), root, element_bytes, weights, parameters)
    (outcomes,) = run_cases([case], accuracy)
    for outcome in outcomes:
        if outcome.error:
            raise outcome.error
    return np.array([outcome.seconds for outcome in outcomes], float)


def messages(
    collective: str,
    algorithm: str,
    ranks: int,
    size: int,
    *,
    hosts: Sequence[str] | None = None,
    root: int = 0,
    element_bytes: int = 8,
    weights: ArrayLike | None = None,
    **parameters: int,
) -> Messages:
    """What one call sends. Without `hosts` each rank has its own. Raises NotApplicable if the algorithm refuses."""
    ranks = check_whole("ranks", ranks, 1, MAX_RANKS)
    if hosts is not None and np.shape(hosts) != (ranks,):
        raise InputError(f"hosts must list a name for each of the {ranks} ranks, not {np.size(hosts)}")
    found, parameters = _resolve(collective, algorithm, parameters)
    nodes = np.arange(ranks) if hosts is None else np.unique(np.asarray(hosts), return_inverse=True)[1]
    schedule, _ = plan(found, parameters, nodes, size, root, element_bytes, weights)
    parts, total = [], 0
    for table in Expansion(schedule, local_work=False).windows():
        sends = table.take(table.sends)
        if (total := total + len(sends)) > MAX_HELD:
            raise TooLarge(f"{algorithm} on {ranks:,} ranks sends more than {MAX_HELD:,} messages, too many to list")
        nbytes = message_amounts(schedule, sends)(schedule.amounts).astype(np.int64)
        parts.append((sends.rank, sends.peer % ranks, nbytes))
    return Messages(*map(np.concatenate, zip(*parts, strict=True)))


def _resolve(collective: str, label: str, parameters: dict[str, int]) -> tuple[Algorithm, dict[str, int]]:
    name, labelled = Label(label).parts()
    return find(collective, name), labelled | parameters
