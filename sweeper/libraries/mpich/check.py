"""Verifies a tree and the device's beside it, by MPICH's messages: those of the forced algorithm, or of a plain run."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from simcore.labels import Label
from sweeper.libraries import checks
from sweeper.libraries.checks import NO_RULE, Call, FileCheck, Finding, Job, Made, Run, Seen, Trial
from sweeper.libraries.header import read_header
from sweeper.libraries.launching import Launch
from sweeper.libraries.mpich import site
from sweeper.libraries.mpich.algorithms import (
    DEVICE_SUFFIX,
    FLAT,
    FLAT_COMPOSITIONS,
    LEAVES,
    Tree,
    forcing_leaf,
    lacks,
    leaf_key,
    loading,
)
from sweeper.libraries.mpich.base import Base, find_base, has_ucx, leaf_keys, read_device_tree, read_tree
from sweeper.libraries.mpich.routes import Branches, Route
from sweeper.libraries.mpich.tree import format_tree, movable
from sweeper.libraries.table import Rule, Table

_GENERIC, _DEVICE = loading("")
_NETMOD = "MPIR_CVAR_CH4_NETMOD"
# Large messages too must be copied through shared memory, where the hooks see them.
_COPIED = {"MPIR_CVAR_CH4_XPMEM_ENABLE": "0", "MPIR_CVAR_CH4_CMA_ENABLE": "0"}
_AGAIN = "export its table again, by `select` with `format='mpich'` and `out=`"


class TreeCheck(FileCheck):
    hooks = (Path(__file__).with_name("hooks.c"),)
    rehearsals = 5  # Paths through shared memory start at a communicator's fifth call.

    def __init__(self, path: Path, text: str, generic: Tree, job: Job) -> None:
        self._path, self._job, self._base, header = path, job, find_base(), read_header(text)
        beside = Path(f"{path}{DEVICE_SUFFIX}")
        device_text = checks.text_of(beside)
        # A file may come from anyone, so only the settings of collectives are taken from it.
        self._flags = dict(re.findall(r"(?<!\S)(MPIR_CVAR_\w*COLL\w*)=(\S+)", header.launch))
        self._flags = self._flags or dict.fromkeys([_GENERIC] if device_text is None else [_GENERIC, _DEVICE], "")
        loads_device = _DEVICE in self._flags and self._base.device is not None
        self._generic = generic
        self._device = read_device_tree(beside) if loads_device and device_text is not None else self._base.device
        self._branches = {name: self._branches_of(name, self._generic, self._device) for name in LEAVES}
        self.table = Table({name: tuple(map(Rule, self._picks(name))) for name in LEAVES}, "mpich")
        self.has_rules = (self._generic, self._device) != (self._base.tree, self._base.device)

        self.rivals = site.rivals()
        # The rivals drive network cards and switches, which faked nodes must not reach.
        watching = _COPIED | {name: "0" for rival in self.rivals for name in rival.override}
        self.watching = Launch((), watching | ({_NETMOD: "ucx"} if (ucx := has_ucx()) else {}))
        self.as_deployed = Launch((), {_NETMOD: os.environ.get(_NETMOD, "")}) if ucx else None
        self.defines = {"UCX": str(int(ucx))}
        self.remarks = [] if ucx else ["This MPICH lacks UCX, so only the messages within nodes could be compared."]

        broken = list(_misfits(self._generic, self._base))
        if loads_device and (fault := checks.second_file_fault(path, header, beside, device_text)):
            broken.append(fault)
        ruled = set(filter(self.table.changes, LEAVES))
        self.can_run, self.misfits = not broken, [*broken, *self._displaced(), *site.clashes(ruled)]
        if FLAT.items() <= self._flags.items():
            self.misfits.append(f"its launch line turns the device off, also for calls without a rule; {_AGAIN}")
        elif self._base.device and not loads_device and job.shares_nodes and ruled & FLAT_COMPOSITIONS.keys():
            self.misfits.append(f"the ch4 device keeps ruled calls unless {beside} hands them over; {_AGAIN}")

    def _branches_of(self, name: str, generic: Tree, device: Tree | None) -> Branches:
        """Where the device never splits a call by node, only the generic tree counts."""
        key, base = f"collective={name}", self._base
        if not (device and base.device and name in FLAT_COMPOSITIONS):
            return Branches(name, self._job, (), movable(generic[key]), {}, movable(base.tree[key]), {})
        trees = (movable(tree[key]) for tree in (generic, device, base.tree, base.device))
        return Branches(name, self._job, (leaf_key(name, f"ch4_{FLAT_COMPOSITIONS[name]}"),), *trees)

    def _displaced(self) -> Iterator[str]:
        """A sentence for each collective in which the files put the built-in choice in place of the site's."""
        paths = [site.value_of(name) for name in (_GENERIC, _DEVICE)]
        generic = read_tree(Path(paths[0])) if paths[0] else self._base.tree
        device = read_device_tree(Path(paths[1])) if paths[1] else self._base.device
        for name in LEAVES if any(paths) else ():
            for ranks, theirs in self._branches_of(name, generic, device).kinds(2).items():
                if lost := [call for call in theirs.calls([ranks]) if theirs.pick(call) and not self.pick(call)]:
                    yield (
                        f"a plain run here loads {paths[0] or paths[1]}, and the files displace its choice for "
                        f"{lost[0].described()}; export with that as `base=`"
                    )
                    break

    def _picks(self, name: str) -> Iterable[Label]:
        """The algorithms that the files pick where the library would not, on any rank count and size."""
        kinds = self._branches[name].kinds(2)
        routes = (branches.pick(call) for ranks, branches in kinds.items() for call in branches.calls([ranks]))
        return dict.fromkeys(route.label for route in routes if route)

    def pick(self, call: Call) -> Route | None:
        return _pick(self._branches, call)

    def thresholds(self, collective: str, ranks: int) -> set[int]:
        return self._branches[collective].thresholds(ranks)

    def trials(self) -> Iterator[Trial]:
        """In each copy, the job's stand-ins take the rules for one rank count that is larger than the job's."""
        job = self._job
        calls = [call for branches in self._branches.values() for call in branches.calls(range(2, job.ranks + 1))]
        yield Trial(self._path, checks.with_bystanders(calls, job, self.pick), self.pick, {})
        far = {name: branches.kinds(job.ranks + 1) for name, branches in self._branches.items()}
        for path, ranks in checks.copies({name: list(kinds) for name, kinds in far.items()}, job.folder):
            moved = {name: far[name][count] for name, count in ranks.items()}
            self._write_copy(path, moved)
            calls = [
                call
                for name, branches in moved.items()
                for call in branches.calls(_alike(ranks[name], job.stand_ins))
                # The library's own choice may differ between the rank count and its stand-in.
                if branches.plain(call) == self._branches[name].plain(call) or branches.pick(call)
            ]
            yield Trial(path, calls, partial(_pick, moved), ranks)

    def _write_copy(self, path: Path, moved: Mapping[str, Branches]) -> None:
        generic, device = dict(self._generic), dict(self._device or {})
        below = f"comm_size<={self._job.stand_ins[0] - 1}"
        for name, far in moved.items():
            key, near = f"collective={name}", self._branches[name]
            generic[key] = {below: near.base_generic, "comm_size=any": far.generic}
            if far.flat:
                device[key] = {below: near.base_device, "comm_size=any": far.device}
        path.write_text(format_tree(generic))
        Path(f"{path}{DEVICE_SUFFIX}").write_text(format_tree(device))

    def loading(self, path: Path) -> Launch:
        files = {name: file for name, file in loading(path.absolute()).items() if name in self._flags}
        return Launch((), self._flags | files)

    def findings(self, made: Sequence[Made], run: Run) -> Iterator[Finding]:
        routes = [trial.pick(call) for trial, call, *_ in made]
        ruled = {(call, route) for (_, call, *_), route in zip(made, routes, strict=True) if isinstance(route, Route)}
        forced = self._forced(ruled, run)
        for (trial, call, seen, plain), route in zip(made, routes, strict=True):
            ranks, sent, usual = trial.rule_ranks.get(call.collective, call.ranks), seen.notes, plain.notes
            if not isinstance(route, Route):
                yield Finding(call, ranks, NO_RULE, sent == usual, sent != usual, _ran(sent, usual))
            else:
                expected, rule = forced[call, route].notes, route.described()
                ran = rule if sent == expected else _ran(sent, usual)
                yield Finding(call, ranks, rule, sent == expected, expected != usual, ran)

    def _forced(self, wanted: set[tuple[Call, Route]], run: Run) -> dict[tuple[Call, Route], Seen]:
        """Runs each call with its route forced, and without the files.

        A launch forces one route of each collective. Routes with steps are kept from the forcing of those.
        """
        launches: dict[tuple[str, int], dict[str, Route]] = {}
        for collective in LEAVES:
            kinds: dict[str, list[Route]] = {}
            for route in sorted({route for call, route in wanted if call.collective == collective}):
                kind = collective if route.stem == "smp" else "" if route.algorithm else "composed"
                kinds.setdefault(kind, []).append(route)
            for kind, routes in kinds.items():
                for number, route in enumerate(routes):
                    launches.setdefault((kind, number), {})[collective] = route
        found = {}
        for chosen in launches.values():
            calls = sorted(call for call, route in wanted if chosen.get(call.collective) == route)
            for call, seen in run(calls, self._forcing(chosen)).items():
                found[call, chosen[call.collective]] = seen
        return found

    def _forcing(self, routes: Mapping[str, Route]) -> Launch:
        """4.0 has no variable for a composition, so that is forced by a tree of the device's that names no other."""
        variables: dict[str, str] = {}
        device = dict(self._base.device or {})
        for collective, route in routes.items():
            if route.algorithm:
                settings = dict(key.partition("=")[::2] for key in route.algorithm[1:])
                variables |= forcing_leaf(collective, route.stem, settings)
            if route.composition:
                usual = movable(device[key := f"collective={collective}"])
                device[key] = {"comm_hierarchy=parent": {route.composition[0]: {}}, "comm_hierarchy=any": usual}
        (path := self._job.folder / "forced").write_text(format_tree(device))
        return Launch((), {name: value for name, value in variables.items() if name not in FLAT} | {_DEVICE: str(path)})


def _pick(branches: Mapping[str, Branches], call: Call) -> Route | None:
    return branches[call.collective].pick(call)


def _ran(sent: object, usual: object) -> str:
    return "default" if sent == usual else "something else"


def _misfits(tree: Tree, installed: Base) -> Iterator[str]:
    """A sentence for each algorithm in the file that the installed release lacks."""
    foreign = leaf_keys(tree) - leaf_keys(installed.tree)
    for collective, leaves in LEAVES.items():
        for name in (name for name in leaves if leaf_key(collective, name) in foreign):
            if why := lacks(collective, Label(f"mpich.{name}"), installed.version):
                yield f"{collective} mpich.{name}: {why}; export the table again for this library"


def _alike(ranks: int, counts: Sequence[int]) -> list[int]:
    """The largest of the counts that is a power of two if `ranks` is one, and is none otherwise."""
    return [count for count in counts if (count.bit_count() == 1) == (ranks.bit_count() == 1)][-1:] or [counts[-1]]
