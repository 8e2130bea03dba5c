"""Compiles a schedule for its hosts: expands it, folds it and finds its vertices, once for all sizes that are alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simcore.arrays import Array, Bools, Floats, Ints
from simcore.engine.costs import charges_local_work
from simcore.engine.graph.bottlenecks import bottlenecks
from simcore.engine.graph.edges import build_graph
from simcore.engine.graph.fold import Symmetry, amount_classes, fold
from simcore.engine.graph.form import Graph, Paths
from simcore.engine.graph.paths import find_paths
from simcore.engine.graph.vertices import Vertices
from simcore.network import Platform, Protocol
from simcore.schedule import Kind, Schedule, Value
from simcore.schedule.expand import WINDOW, Amounts, Expansion, message_amounts
from simcore.schedule.lazy import Lazy
from simcore.schedule.operations import Operations, gathered

_ROWS_KEPT = 2**23


@dataclass(frozen=True)
class Options:
    """The engine's optimisations. None changes an exact result; tests turn them off to prove that."""

    fold: bool = True
    drop_links: bool = True
    drop_steps: bool = True
    sum_chains: bool = True
    window: int = WINDOW  # operations expanded at once; a lane with more than twice that runs window by window
    narrow_window: int = 2**16  # the same for a long loop of shifts, whose sizes then run side by side
    any_protocol: bool = False  # whether to keep what the platform's own protocol makes free


class Compiled:
    """A schedule on its hosts, folded, without its amounts. It serves all sizes that have the same structure."""

    def __init__(
        self, expansion: Expansion, symmetry: Symmetry | None, platform: Platform, hosts: Ints, options: Options
    ) -> None:
        self.expansion, self.symmetry, self.platform, self.hosts = expansion, symmetry, platform, hosts
        self.options, self._domains = options, platform.domains(hosts)
        self._reduced: dict[bytes, Paths] = {}
        schedule = expansion.schedule
        self.ranks = np.arange(schedule.ranks)  # those simulated
        if symmetry:
            self.ranks = np.flatnonzero(symmetry.rank == self.ranks)
        self._strands = (np.arange(schedule.strands)[:, None] * schedule.ranks + self.ranks).ravel()
        narrow = expansion.window < options.window
        self._kept: list[Operations] | None = None
        self._latest: tuple[Vertices, Paths] | None = None
        self.whole: Vertices | None = None  # if one window holds it all
        # Expanding all ranks again for each size would cost more than simulating the few that stand for them.
        tables, room = [], _ROWS_KEPT if symmetry or narrow else 0
        for table in self._tables():
            tables.append(table)
            if (room := room - len(table)) < 0:
                break
        if tables[0].end_slot == schedule.slots:
            self.whole = self._vertices(tables[0], self._strands, self._strands < 0, np.zeros(0, np.int64))
        elif tables[-1].end_slot == schedule.slots:
            self._kept = tables
        self.side_by_side = narrow and self._kept is not None

    @property
    def operations(self) -> int:
        """About how many operations are simulated, once folded."""
        return self.expansion.most_operations * self.ranks.size // self.hosts.size

    @property
    def representatives(self) -> Ints:
        """For each rank, the one of `ranks` that is simulated in its place."""
        return self.symmetry.rank if self.symmetry else self.ranks

    def release(self) -> None:
        """Frees the operations of all ranks, which can be hundreds of MB, if timing does not need them again."""
        if self.whole:
            self.expansion.forget()

    def graph(self, vertices: Vertices, amounts: Floats, protocol: Protocol, negligible: float = 0.0) -> Graph:
        """The graph of one of `windows`."""
        if vertices is self.whole:
            lean = self.options.drop_steps
            return build_graph(vertices, amounts, protocol, self._bottlenecks, lean=lean, negligible=negligible)
        return build_graph(vertices, amounts, protocol, self._paths(vertices))

    def windows(self) -> Iterator[tuple[Vertices, Amounts]]:
        """Each window, and the reader of its rows' amounts."""
        if self.whole:
            yield self.whole, self._amounts
            return
        schedule, strands, waits = self.expansion.schedule, self._strands, np.zeros(0, np.int64)
        kinds = [statement.kind for statement in schedule.statements()]
        for table in self._tables():
            goes_on = (self.expansion.last_slots[strands] >= table.end_slot) & (table.end_slot < schedule.slots)
            sent_as = message_amounts(schedule, table)(kinds).astype(np.int8)
            vertices = self._vertices(table, strands, goes_on, waits, sent_as)
            yield vertices, message_amounts(schedule, vertices.table)
            strands, waits = strands[goes_on], vertices.later_waits

    def tables(self, amounts: Sequence[Value]) -> Iterator[tuple[Operations, Floats]]:
        """The operations that are simulated, with their amounts."""
        if self.whole:
            yield self.whole.table, self._amounts(amounts)
            return
        for table in self._tables():
            yield table, message_amounts(self.expansion.schedule, table)(amounts)

    def unfolded(self) -> Vertices:
        """The vertices of all ranks, in one window."""
        if self.whole and not self.symmetry:
            return self.whole
        schedule, table = self.expansion.schedule, Operations.join(list(self.expansion.windows()))
        strands = np.arange(schedule.strands * schedule.ranks)
        return Vertices(table, self.hosts, self._domains, schedule.slots, strands, strands < 0)

    def _vertices(
        self, table: Operations, strands: Ints, goes_on: Bools, waits: Ints, sent_as: Array | None = None
    ) -> Vertices:
        slots, ports = self.expansion.schedule.slots, bool(self.platform.port_bandwidth)
        return Vertices(
            table, self.hosts, self._domains, slots, strands, goes_on, self.symmetry, waits, sent_as, ports=ports
        )

    def _tables(self) -> Iterator[Operations]:
        if self._kept:
            return iter(self._kept)
        windows = self.expansion.windows(self.ranks if self.symmetry else None)
        return gathered(windows, 2 * self.expansion.window)

    @cached_property
    def _amounts(self) -> Amounts:
        return message_amounts(self.expansion.schedule, self.whole.table)  # type: ignore[union-attr]

    def _paths(self, vertices: Vertices) -> Paths:
        if not self._latest or self._latest[0] is not vertices:
            self._latest = vertices, find_paths(self.platform, self.hosts, *vertices.pairs[:2], self.symmetry)
        return self._latest[1]

    def _bottlenecks(self, vertices: Vertices, eager: Bools) -> Paths:
        if (key := np.packbits(eager).tobytes()) not in self._reduced:
            paths = self._paths(vertices)
            self._reduced[key] = bottlenecks(paths, vertices, eager) if self.options.drop_links else paths
        return self._reduced[key]


class Compiler:
    """Compiles schedules for one set of hosts. A size that is like an earlier one gets the same `Compiled`."""

    def __init__(self, platform: Platform, hosts: Ints, options: Options = Options()) -> None:
        self._platform, self._hosts, self._options = platform, hosts, options
        self._local_work = options.any_protocol or charges_local_work(platform.protocol)
        self._exchanges = options.any_protocol or bool(platform.protocol.exchange_per_byte)
        self._structure: object = None
        self._expansion: Expansion
        self._compiled: dict[bytes | None, Compiled] = {}
        self._latest: tuple[Schedule, Compiled] | None = None  # A schedule is checked, and then timed.

    def __call__(self, schedule: Schedule) -> Compiled:
        if self._latest and self._latest[0] is schedule:
            return self._latest[1]
        self._latest = None
        # Only the latest structure is kept: sizes that share one are neighbours, and old ones can be large.
        known = self._structure and schedule.blocks is self._expansion.schedule.blocks
        if not known and (structure := schedule.structure()) != self._structure:
            self._expansion = Expansion(schedule, local_work=self._local_work, window=self._options.window)
            if self._expansion.most_operations > 8 * self._options.narrow_window and _shifts_in_step(self._expansion):
                self._expansion.window = min(self._options.narrow_window, self._options.window)
            self._structure, self._compiled, self._folds = structure, {}, self._options.fold
        compiled = self._folded(amount_classes(self._expansion, schedule.amounts) if self._folds else None)
        self._latest = schedule, compiled
        return compiled

    def _folded(self, classes: Ints | None) -> Compiled:
        key = None if classes is None else classes.tobytes()
        if key not in self._compiled:
            where = self._platform, self._hosts
            symmetry = None if classes is None else fold(self._expansion, classes, *where, self._exchanges)
            if symmetry or classes is None:
                self._compiled[key] = Compiled(self._expansion, symmetry, *where, self._options)
            else:
                # If ranks with equal amounts do not fold, no other amounts will.
                self._folds = bool(classes.any())
                self._compiled[key] = self._folded(None)
        return self._compiled[key]


def _shifts_in_step(expansion: Expansion) -> bool:
    """Whether each iteration of the longest loop waits for another peer, so that no rank can run far ahead."""
    longest = max(expansion.blocks, key=lambda actives: actives[0].statement.block.iterations)
    receives = (active.statement for active in longest if active.statement.kind == Kind.RECV)
    return any(isinstance(s.peer, Lazy) and any(wait.block is s.block for wait, _ in s.waits) for s in receives)
