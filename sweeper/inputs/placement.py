"""Which nodes a job gets, and how its ranks are dealt to them."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from simcore.arrays import Ints
from simcore.errors import InputError, unknown
from simcore.network import Platform
from sweeper.inputs import values
from sweeper.inputs.node_list import expand

BLOCK, CYCLIC = "block", "cyclic"
_KEYWORD = re.compile(r"block|cyclic|random(:.*)?", re.IGNORECASE)


class Placement(NamedTuple):
    """Its text is `block`, `cyclic`, `random:SEED`, a Slurm node list, or `cyclic:` and a node list."""

    mapping: str = BLOCK
    seed: int | None = None
    node_list: str = ""

    @classmethod
    def parse(cls, value: Any) -> "Placement":
        text = values.text(value)
        kind, colon, rest = text.partition(":")
        if kind.lower() == "random":
            if colon and not re.fullmatch(r"\s*\d{1,9}", rest):
                raise InputError(f"the seed in {value!r} is not a whole number of up to nine digits; write random:1")
            return cls(seed=int(rest or 0))
        mapping, nodes = (kind.lower(), rest) if kind.lower() in (BLOCK, CYCLIC) else (BLOCK, text)
        nodes = re.sub(r"[\s,]+", ",", nodes).strip(",")
        if not text or ((nodes or colon) and not re.search(r"[\d,]", nodes)):
            raise unknown("placement", value, (BLOCK, CYCLIC, "random:1", "cn[01-16]"))
        _names(nodes)
        return cls(mapping, node_list=nodes)

    def __str__(self) -> str:
        if self.node_list:
            return self.node_list if self.mapping == BLOCK else f"{CYCLIC}:{self.node_list}"
        return self.mapping if self.seed is None else f"random:{self.seed}"

    def most_nodes(self, platform: Platform) -> int:
        return self.listed_nodes or platform.joined or len(platform.hosts)

    @property
    def listed_nodes(self) -> int:
        return len(_names(self.node_list))

    def hosts(self, platform: Platform, nodes: int, ranks_per_node: int, ranks: int | None = None) -> Ints:
        """Each rank's place in the platform's hosts. With fewer `ranks`, the last nodes are not full."""
        if nodes > (most := self.most_nodes(platform)):
            raise InputError(f"{nodes:,} nodes are more than the {self.room(platform)}; ask for at most {most:,}")
        if self.node_list:
            chosen = platform.host_indices(_names(self.node_list)[:nodes])
        else:  # A batch system hands out scattered nodes, but lists them in order.
            chosen = np.arange(nodes) if self.seed is None else np.sort(_shuffled(most, self.seed)[:nodes])
        return (np.tile if self.mapping == CYCLIC else np.repeat)(chosen, ranks_per_node)[:ranks]

    def room(self, platform: Platform) -> str:
        most = self.most_nodes(platform)
        if self.node_list:
            return f"{most:,} hosts of the placement {self.node_list:.80}"
        return f"{most:,} hosts of {platform.name}" + (" that are joined" if most < len(platform.hosts) else "")

    def check(self, platform: Platform) -> None:
        """Refuses listed hosts that the platform lacks, or has on different islands."""
        hosts = platform.host_indices(_names(self.node_list))
        if platform.joined and (hosts >= platform.joined).any():
            platform.routes(
                np.full_like(hosts, hosts[0]) * platform.domains_per_host, hosts * platform.domains_per_host
            )


def placements(value: Any) -> tuple[Placement, ...]:
    """A list, or one text. The commas of a node list belong to it, and a list of single hosts is one too."""
    if isinstance(value, list) and all(isinstance(item, str) and re.fullmatch(r"[\w.-]+", item) for item in value):
        value = ",".join(value) if is_node_list(",".join(value)) else value
    whole = isinstance(value, str) and is_node_list(value)
    return values.several([value] if whole else value, Placement.parse)


def is_node_list(text: str) -> bool:
    return bool(re.search(r"[\d,]", text)) and not any(_KEYWORD.fullmatch(part.strip()) for part in text.split(","))


@lru_cache(maxsize=64)
def _names(node_list: str) -> list[str]:
    return expand(node_list)


@lru_cache(maxsize=16)
def _shuffled(count: int, seed: int) -> Ints:
    # Unlike a Generator's, this stream is promised to stay the same in every NumPy.
    return np.random.RandomState(seed).permutation(count)
