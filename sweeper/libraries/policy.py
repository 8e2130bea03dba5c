"""What a table may choose from, and how far from the best it may be."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.libraries.assumptions import COMMUTATIVE, UNIFORM_TYPES, Flaw
from sweeper.libraries.mpich import catalog as mpich
from sweeper.libraries.openmpi import catalog as openmpi
from sweeper.libraries.openmpi.catalog import Version

ANY = "any"
OLDEST = {"openmpi": (4, 1), "mpich": (4, 0)}
_CATALOGS = {"openmpi": openmpi, "mpich": mpich}
TITLES = {"openmpi": "Open MPI", "mpich": "MPICH", "simgrid": "SimGrid", ANY: "any library"}


@dataclass(frozen=True)
class Policy:
    max_regret: float = 0.03
    version: Version | None = None  # Of the library; None is the oldest.
    commutative: bool = False
    uniform_types: bool = False

    @property
    def assumes(self) -> frozenset[str]:
        given = {COMMUTATIVE: self.commutative, UNIFORM_TYPES: self.uniform_types}
        return frozenset(name for name, promised in given.items() if promised)

    def assuming(self, more: Collection[str]) -> "Policy":
        assumes = self.assumes.union(more)
        return replace(self, commutative=COMMUTATIVE in assumes, uniform_types=UNIFORM_TYPES in assumes)

    def version_of(self, library: str) -> Version:
        return self.version or OLDEST.get(library, ())

    def refuses(self, collective: str, label: str) -> str | None:
        """Why a file for the algorithm's own library may not name it, if it may not."""
        if (catalog := _CATALOGS.get(library := Label(label).family)) is None:
            return None
        lacking: str | None = catalog.lacks(collective, label, self.version_of(library))
        flaw = self.flaw(collective, label)
        return lacking or (f"it breaks on {flaw.calls}" if flaw else None)

    def always_allows(self, collective: str, label: str) -> bool:
        """Whether a rule may name the algorithm, whatever the other rules name."""
        return openmpi.job_settings(collective, label) is None and not self.refuses(collective, label)

    def flaw(self, collective: str, label: str) -> Flaw | None:
        """The algorithm's, unless an assumption makes it harmless."""
        catalog = _CATALOGS.get(library := Label(label).family)
        return self._harmful(catalog.flaw(collective, label, self.version_of(library)) if catalog else None)

    def size_flaw(self, collective: str) -> Flaw | None:
        """The same for rules of Open MPI's that choose by size."""
        return self._harmful(openmpi.SIZE_FLAWS.get(collective))

    def is_sizeless(self, library: str, collective: str) -> bool:
        """Whether one algorithm must serve all sizes."""
        sizeless = _CATALOGS[library].SIZELESS if library in _CATALOGS else {"barrier"}
        return collective in sizeless or (library == "openmpi" and self.size_flaw(collective) is not None)

    def _harmful(self, flaw: Flaw | None) -> Flaw | None:
        return None if flaw is None or flaw.assumption in self.assumes else flaw


def parse_version(text: str, library: str) -> Version:
    if library not in OLDEST:
        raise InputError(f"--library-version {text} is for one library; add --library openmpi or --library mpich")
    if not (match := re.fullmatch(r"v?(\d{1,3}(?:\.\d{1,3}){0,2})(?:\.x|[a-z]+\d+)?", text.strip().lower())):
        raise InputError(f"--library-version {text!r} is no version; write it like 4.1 or 5.0.7")
    if (version := (*map(int, match[1].split(".")), 0)[: max(2, match[1].count(".") + 1)]) < OLDEST[library]:
        oldest = version_text(OLDEST[library])
        raise InputError(f"--library-version {text} is too old; tables are for {TITLES[library]} {oldest} and later")
    return version


def parse_regret(text: str) -> float:
    """3% or 0.03."""
    match = re.fullmatch(r"(\d{1,6}\.?\d*|\.\d+)(e-\d+)?\s*(%?)", text.strip())
    if not match or (not match[3] and float(match[0]) >= 1):
        raise InputError(f"--max-regret {text!r} is no percentage; write it like 3% or 0.03")
    return float(match[0].rstrip("%")) / (100 if match[3] else 1)


def version_text(version: Version) -> str:
    return ".".join(map(str, version))
