"""A table as SimGrid's flags. A flag picks one algorithm for all calls of a collective."""

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.libraries.blocks import blocks
from sweeper.libraries.table import Table

_WITHOUT_OPTION = ("exscan", "gatherv", "reduce_scatter_block", "scan", "scatterv")


def flags(table: Table, ranks: int | None, size: int | None) -> str:
    """A line of flags for one rank count and size. Short of both, each stretch's flag under a comment."""
    if ranks is not None and size is not None:
        labels = {name: table.label(name, ranks, 0 if name == "barrier" else size) for name in table.rules}
        return " ".join(filter(None, (_flag(*pair) for pair in labels.items()))) + "\n"
    lines = []
    for collective in table.rules:
        for block in (block for block in blocks(table, collective) if ranks is None or block.ranks.holds(ranks)):
            for sizes, label in block.stretches():
                if label != table.default and (size is None or sizes.holds(size)):
                    lines += [f"# {collective}: ranks {block.ranks.as_ranks()}, sizes {sizes.as_sizes()}"]
                    lines += [_flag(collective, label)]
    return "\n".join([*lines, "# Every other call:", "--cfg=smpi/coll-selector:default"]) + "\n"


def _flag(collective: str, label: str) -> str:
    if collective in _WITHOUT_OPTION and label == "simgrid.default":
        return ""
    if Label(label).family != "simgrid" or "(" in label or collective in _WITHOUT_OPTION:
        raise InputError(f"SimGrid cannot be told to use {label} for {collective}; choose another algorithm")
    return f"--cfg=smpi/{collective}:{label.removeprefix('simgrid.')}"
