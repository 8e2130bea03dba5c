"""What a table may choose from, and how far from the best it may be."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs import values
from sweeper.inputs.wording import version_text
from sweeper.libraries.assumptions import Flaw, UnsafeRule, Version
from sweeper.libraries.blocks import blocks
from sweeper.libraries.registry import WITH_FILES, library_named, record_of
from sweeper.libraries.table import Rule, Span, Table

MAX_REGRET = 0.03
MIN_GAIN = 0.1
MAX_LOSS = 0.05  # No call that a rule reaches may be slower than in a plain run by more than this.


@dataclass(frozen=True)
class Policy:
    max_regret: float = MAX_REGRET
    version: Version | None = None  # Of the library; None is the oldest.
    assumes: frozenset[str] = frozenset()
    min_gain: float | None = None  # None follows the doubt, from MIN_GAIN up for a library that loads files.
    plain: Label | None = None  # What a plain run takes on the user's build, if that is not usual for its release.

    def assuming(self, more: Iterable[str]) -> "Policy":
        return replace(self, assumes=self.assumes.union(more))

    def version_of(self, library: str) -> Version:
        return self.version or library_named(library).oldest

    def min_gain_of(self, library: str, error: float | None = 0.0) -> float:
        """For a gain from simulated times that are typically off by `error`; None if both times were measured."""
        if self.min_gain is not None:
            return self.min_gain
        return 0 if error is None else max(error, MIN_GAIN if library in WITH_FILES else 0)

    def refuses(self, collective: str, label: str) -> str | None:
        """Why a file for the algorithm's library may not name it, if it may not."""
        label = Label(label)
        library, record = library_named(label.family), record_of(collective, label)
        # A node-aware rule does nothing on a release without that layer, and so no harm.
        version = library.releases(self.version)[0] if record.node_aware else self.version_of(label.family)
        lacking = library.lacks(collective, label, version)
        if record.job_wide and record.job_value(label) != record.job_wide.default:
            lacking = lacking or "its parameter holds for the whole job, and so would change calls without a rule"
        flaw = self.flaw(collective, label)
        return lacking or (f"it breaks on {flaw.calls}" if flaw else None)

    def flaw(self, collective: str, label: str) -> Flaw | None:
        """The algorithm's first flaw that no promise makes harmless."""
        label = Label(label)
        harmful = (flaw for flaw in record_of(collective, label).flaws if flaw.assumption not in self.assumes)
        releases = library_named(label.family).releases(self.version)
        return next((flaw for flaw in harmful if any(flaw.affects(label, release) for release in releases)), None)

    def size_flaw(self, library: str, collective: str) -> Flaw | None:
        """The flaw of rules that choose by size, unless a promise makes it harmless."""
        flaw = library_named(library).size_flaws.get(collective)
        return flaw if flaw and flaw.assumption not in self.assumes else None

    def is_sizeless(self, library: str, collective: str) -> bool:
        """Whether one algorithm must serve all sizes."""
        return collective in library_named(library).sizeless or self.size_flaw(library, collective) is not None


def parse_version(typed: Any, library: str | None) -> Version | None:
    if (version := values.optional("library_version", typed, values.version)) is None:
        return None
    if not (known := WITH_FILES.get(library or "")):
        choices = " or ".join(f"`library={name!r}`" for name in WITH_FILES)
        raise InputError(f"`library_version={str(typed)!r}` is for one library; add {choices}")
    if version < known.oldest:
        oldest = f"{known.title} {version_text(known.oldest)}"
        raise InputError(f"`library_version={str(typed)!r}` is too old; tables are for {oldest} and later")
    return version


def without_unsafe(table: Table, version: Version | None) -> tuple[Table, list[UnsafeRule]]:
    """The table with the default in place of each rule that its assumptions do not make safe, and those rules."""
    policy = Policy(version=version, assumes=table.assumes)
    unsafe: list[UnsafeRule] = []
    rules: dict[str, tuple[Rule, ...]] = {}
    for collective, given in table.rules.items():
        kept: list[Rule] = []
        for rule in given:
            if flaw := policy.flaw(collective, rule.algorithm):
                unsafe.append(UnsafeRule(f"{collective} {rule.algorithm}", flaw))
                rule = rule._replace(algorithm=table.default)
            elif (flaw := record_of(collective, rule.algorithm).flaw_at_size_0) and rule.sizes.holds(0):
                unsafe.append(UnsafeRule(f"{collective} {rule.algorithm} at size 0", flaw))
                kept.append(Rule(table.default, rule.ranks, Span(0, 0)))
            kept.append(rule)
        if flaw := policy.size_flaw(table.library, collective):
            shaped = blocks(replace(table, rules={collective: tuple(kept)}), collective)
            if by_size := [Rule(table.default, block.ranks) for block in shaped if len(block.steps) > 1]:
                unsafe.append(UnsafeRule(f"a choice by size in {collective}", flaw))
                kept = by_size + kept
        rules[collective] = tuple(kept)
    return replace(table, rules=rules), list(dict.fromkeys(unsafe))
