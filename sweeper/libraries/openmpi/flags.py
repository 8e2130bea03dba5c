"""The words for Open MPI's `mpirun`."""

from collections.abc import Mapping
from pathlib import Path

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.libraries.openmpi import han
from sweeper.libraries.openmpi.catalog import JOB_WIDE, Version, number_of
from sweeper.libraries.table import Table, resolve

# Without the first, rules are ignored. The components in the second can outrank `tuned`. So does han, from 5.0.
_ALWAYS = {"coll_tuned_use_dynamic_rules": 1, "coll": "^hcoll,ucc,adapt,sm"}
_FLAT = _ALWAYS | {"coll": "^han,hcoll,ucc,adapt,sm"}
_SUFFIXES = {"segment": "segmentsize", "fanout": "chain_fanout", "radix": "knomial_radix", "requests": "max_requests"}


def mca(settings: Mapping[str, object]) -> list[str]:
    return [word for name, value in settings.items() for word in ("--mca", name, str(value))]


def table_settings(table: Table) -> dict[str, int]:
    """The parameters that the table needs for the whole job."""
    found: dict[str, int] = {}
    for (collective, name, key), (flag, default) in JOB_WIDE.items():
        labels = {rule.algorithm: Label(rule.algorithm).parts() for rule in table.rules.get(collective, ())}
        values = {given.get(key, default): label for label, (stem, given) in labels.items() if stem == name}
        if len(values) > 1:
            raise InputError(
                f"{collective} has {' and '.join(values.values())}, but a job has one such value; keep one"
            )
        if values:
            found[flag] = next(iter(values))
    return found


def loading(path: Path | str, table: Table, version: Version = ()) -> list[str]:
    files: dict[str, object] = {"coll_tuned_dynamic_rules_filename": path}
    if han.taken(table, version):
        files |= {"coll_han_use_dynamic_file_rules": 1, "coll_han_dynamic_rules_filename": f"{path}{han.SUFFIX}"}
    return mca(_ALWAYS | files | table_settings(table))


def forcing(collective: str, label: str) -> list[str]:
    """Forces one algorithm, or for the default leaves `tuned` to decide."""
    if (number := number_of(collective, label)) is None:
        raise InputError(f"Open MPI cannot be told to use {label} for {collective}")
    if not number:
        return mca(_FLAT)
    algorithm, parameters = resolve(collective, label)
    stem = f"coll_tuned_{collective}_algorithm"
    own = {f"{stem}_{_SUFFIXES[key]}": value for key, value in {**algorithm.parameters, **parameters}.items()}
    return mca(_FLAT | {stem: number} | own)
