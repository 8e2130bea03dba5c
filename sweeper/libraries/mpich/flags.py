"""The environment for MPICH."""

from collections.abc import Mapping
from pathlib import Path

from simcore.errors import InputError
from sweeper.libraries.mpich.catalog import LEAVES, TREE_TYPES, leaf_of, leaf_values
from sweeper.libraries.table import resolve

# Otherwise the ch4 device decides first, from its own trees.
FLAT = {"MPIR_CVAR_DEVICE_COLLECTIVES": "none"}
_JOB_WIDE = {
    ("scattered", "requests"): "MPIR_CVAR_ALLTOALL_THROTTLE",
    ("ring", "segment"): "MPIR_CVAR_ALLGATHERV_PIPELINE_MSG_SIZE",
}


def loading(path: Path | str) -> dict[str, str]:
    return {"MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE": str(path), **FLAT}


def forcing(collective: str, label: str) -> dict[str, str]:
    """Forces one algorithm, or for the default leaves the built-in tree to decide."""
    name, leaf = leaf_of(collective, label)
    if name == "default" or (collective not in LEAVES and label.startswith("mpich.")):
        return dict(FLAT)
    if leaf is None:
        raise InputError(f"MPICH cannot be told to use {label} for every {collective}")
    parameters = resolve(collective, label)[1]
    job = {_JOB_WIDE[name, key]: str(value) for key, value in parameters.items() if (name, key) in _JOB_WIDE}
    return forcing_leaf(collective, name, leaf_values(collective, label)) | job


def forcing_leaf(collective: str, name: str, values: Mapping[str, str]) -> dict[str, str]:
    stem, leaf = f"MPIR_CVAR_{collective.upper()}", LEAVES.get(collective, {}).get(name)
    settings = leaf.settings if leaf else {}
    if "tree_type" in values:
        names = {str(number): kind for number, kind in enumerate(TREE_TYPES)}
        values = {**values, "tree_type": names.get(values["tree_type"], values["tree_type"])}
    own = {f"{stem}_{setting.variable}": values[key] for key, setting in settings.items() if key in values}
    return {**FLAT, f"{stem}_INTRA_ALGORITHM": name, **own}
