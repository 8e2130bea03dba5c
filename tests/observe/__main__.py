"""Compares the catalogue with the real libraries, and records what they do."""

import argparse
import re
import sys
import tempfile
from collections import Counter, defaultdict

from simcore.algorithms.registry import COLLECTIVES
from tests.observe import records
from tests.observe.behaviour import difference
from tests.observe.cases import cases_of
from tests.observe.libraries import INSTALLED, LIBRARIES


def stored(name, options):
    collectives = [c for c in records.collectives(name) if c in (options.collectives or COLLECTIVES)]
    return [pair for c in collectives for pair in records.load(name, c) if re.search(options.only, pair[0].algorithm)]


def observed(name, options):
    recording = options.action == "record"
    with tempfile.TemporaryDirectory() as folder:
        library = LIBRARIES[name](folder, options.prefix)
        found = [a for collective in options.collectives or COLLECTIVES for a in library.catalogued(collective)]
        if not recording:
            found = [a for a in found if re.search(options.only, a.name)]
        elif name not in INSTALLED:
            # Of a later release, only what it adds is stored.
            known = {case[:2] for c in COLLECTIVES for case, _ in records.load(library.family, c)}
            found = [a for a in found if (a.collective, a.name) not in known]
        extent = {"many_ranks": options.many_ranks or recording, "sparse": recording}
        cases = [case for algorithm in found for case in cases_of(algorithm, options.seed, **extent)]
        pairs = list(zip(cases, library.observe(cases), strict=True))
    if recording:
        for collective in {case.collective for case in cases}:
            records.save(name, library.version, collective, [p for p in pairs if p[0].collective == collective])
    return pairs


def report(name, pairs, shown):
    """Prints a line for each algorithm and its smallest cases that differ. Returns how many differ."""
    totals, faults = Counter(case[:2] for case, _ in pairs), defaultdict(lambda: defaultdict(list))
    for case, ranks in sorted(pairs, key=lambda pair: (pair[0].ranks, pair[0].size == 0, pair[0].size)):
        if found := difference(case, ranks, LIBRARIES[name].aspects):
            faults[case[:2]][found[0]].append(f"  {found[0]}: {case}, {found[1]}")
    for algorithm, total in totals.items():
        counts = ", ".join(f"{len(texts)} differ in {aspect}" for aspect, texts in faults[algorithm].items())
        print(*algorithm, f"({total} cases):", counts or "equal")
        for texts in faults[algorithm].values():
            print(*(f"{text}\n" for text in texts[:shown]), sep="", end="")
    differ = sum(len(texts) for aspects in faults.values() for texts in aspects.values())
    print(f"{name}: {len(pairs) - differ} of {len(pairs)} cases of {len(totals)} algorithms are equal")
    return differ


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.observe", description=__doc__)
    actions = "record: observe and store; live: only observe; check: use what is stored"
    parser.add_argument("action", choices=["record", "live", "check"], help=actions)
    parser.add_argument("collectives", nargs="*", help="default: all")
    parser.add_argument("--library", choices=LIBRARIES, help="default: the installed ones; for check, all")
    parser.add_argument("--prefix", help="where openmpi5 or mpich5 is installed")
    parser.add_argument("--only", default="", metavar="REGEX", help="live, check: the algorithms to compare")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other cases")
    parser.add_argument("--many-ranks", action="store_true", help="live: also the decisions on up to 64 ranks")
    parser.add_argument("--show", type=int, default=1, metavar="N", help="the differences shown of each kind")
    options = parser.parse_intermixed_args()
    source, names = (stored, LIBRARIES) if options.action == "check" else (observed, INSTALLED)
    if source is observed and bool(options.prefix) != (options.library in ("openmpi5", "mpich5")):
        parser.error("--prefix goes with --library openmpi5 or mpich5")
    names = [options.library] if options.library else names
    return sum(report(name, source(name, options), options.show) for name in names) > 0


sys.exit(main())
