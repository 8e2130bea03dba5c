"""The operations of a trace's collectives. Calls that differ only in their amounts are expanded once."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from simcore.engine import Window
from simcore.schedule.expand import Amounts, Expansion, message_amounts
from simcore.traces.plans import Plans

_KEPT_OPERATIONS = 2**20


class Expansions:
    def __init__(self, plans: Plans, local_work: bool) -> None:
        self._schedules, self._local_work = plans.schedules, local_work
        numbers: dict[Hashable, int] = {}
        self._structures = [numbers.setdefault(schedule.structure(), len(numbers)) for schedule in plans.schedules]
        self._repeats = np.bincount(plans.sequence)
        self._structure_repeats = np.bincount(np.array(self._structures, np.int64)[plans.sequence])
        self._by_structure: dict[int, list[tuple[Window, Amounts]]] = {}
        self._by_call: dict[int, list[Window]] = {}
        self._room = _KEPT_OPERATIONS

    def windows(self, call: int, width: int) -> Iterable[Window]:
        """The windows of one of the plans' schedules, each of about `width` operations or as they were kept."""
        if call in self._by_call:
            return self._by_call[call]
        schedule, structure = self._schedules[call], self._structures[call]
        if (parts := self._by_structure.get(structure)) is None:
            expansion = Expansion(schedule, local_work=self._local_work, window=width)
            if self._structure_repeats[structure] == 1 or not self._has_room(expansion.most_operations):
                return (window for window, _ in _expanded(expansion))
            parts = self._by_structure[structure] = list(_expanded(expansion))
        windows = [replace(window, amounts=read(schedule.amounts)) for window, read in parts]
        if self._repeats[call] > 1 and self._has_room(sum(window.amounts.size for window in windows)):
            self._by_call[call] = windows
        return windows

    def _has_room(self, operations: int) -> bool:
        """Takes the room if there is any."""
        if fits := operations <= self._room:
            self._room -= operations
        return fits


def _expanded(expansion: Expansion) -> Iterator[tuple[Window, Amounts]]:
    schedule = expansion.schedule
    kinds = [statement.kind for statement in schedule.statements()]
    for table in expansion.windows():
        read = message_amounts(schedule, table)
        window = Window(table, read(schedule.amounts), read(kinds).astype(np.int8))
        if schedule.strands > 1:
            forks = np.flatnonzero(expansion.last_slots[schedule.ranks :] >= table.end_slot)
            window = replace(window, forks=forks + schedule.ranks)
        yield window, read
