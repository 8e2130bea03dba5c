"""A result's `config.yaml` may come from anyone, so without consent it can only describe a sweep."""

import re
from pathlib import Path

from sweeper.experiment.files import Document, strings
from sweeper.inputs.errors import untrusted

CONFIG, TIMINGS = "config.yaml", "timings.nc"
HEADER = "# The resolved experiment, written by collsweep. Paths are relative to this file.\n"
# Other keys can hold commands or name a scheduler, whose answers are unpickled. These go into a job script as they are.
_HARMLESS_KEYS = re.compile("kind|workers|worker_memory|timeout|jobs|cores|walltime|queue|account|interface")
_ONE_WORD = re.compile(r"[\w.:,@+-]+")


def is_of_a_result(path: Path, content: bytes) -> bool:
    return HEADER.strip().encode() in content or (path.name == CONFIG and path.with_name(TIMINGS).exists())


def check_interpolations(document: Document) -> None:
    """A saved config has none, and a resolver such as `oc.env` would copy a secret into the new result."""
    if any("${" in text for text in strings(document.values)):
        raise untrusted(f"{document.name} belongs to a result, and has a ${{...}}, which can read your environment")


def check_cluster(document: Document) -> None:
    cluster = document.keys.get("cluster")
    for key, value in cluster.items() if isinstance(cluster, dict) else ():
        if value not in (None, {}) and not (_HARMLESS_KEYS.fullmatch(str(key)) and _ONE_WORD.fullmatch(str(value))):
            danger = f"{document.name} belongs to a result, and its cluster.{key} can run commands as you"
            raise untrusted(danger, "add cluster=local")
