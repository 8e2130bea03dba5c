"""Telling a topology file by its content."""

import re
from dataclasses import replace

from simcore.errors import InputError
from simcore.network.cabling import Cabling
from sweeper.inputs.errors import blamed
from sweeper.inputs.topologies import infiniband, slurm
from sweeper.inputs.yaml_file import parse_yaml

SUFFIXES = (".conf", ".txt", ".out", ".topo", ".log")  # A name that ends so is a path, and no preset.
# Each is tried at the start of a line, after any byte-order mark.
_START = rb"(?:^|\r)(?:\xef\xbb\xbf)?[ \t]*+"
_CONF = re.compile(_START + rb"(?:SwitchName|BlockName)\s*=", re.MULTILINE | re.IGNORECASE)
_IBNETDISCOVER = re.compile(_START + rb'(?:Switch|Ca|Hca)[ \t]+\d+[ \t]+"[SH]-', re.MULTILINE | re.IGNORECASE)
_YAML = re.compile(_START + rb"-\s+\{?\s*\"?(?:topology|cluster_default|tree|block)\"?:", re.MULTILINE | re.IGNORECASE)


def read_topology(content: bytes, name: str) -> Cabling | None:
    """None if the file is of another kind. `name` stands for it in messages."""
    with blamed(name):
        if _CONF.search(content):
            cabling = slurm.read_conf(content.decode("utf-8-sig", "replace"))
        elif _IBNETDISCOVER.search(content):
            cabling = infiniband.read_ibnetdiscover(content.decode("utf-8-sig", "replace"))
        elif _YAML.search(content) and isinstance(document := parse_yaml(content, name), list):
            cabling = slurm.read_yaml(document)
        elif name.lower().endswith(".conf") or b"Topology file" in content[:1000]:
            raise InputError("it lists no switch; give a whole topology.conf or output of ibnetdiscover, in UTF-8")
        else:
            return None
    return replace(cabling, warnings=tuple(f"{name}: {warning}." for warning in cabling.warnings))
