"""Lists of hosts, one per rank."""

import re

from simcore.errors import InputError
from simcore.network.platform import Platform

MAX_SLOTS = 1 << 24

# SimGrid and MPICH write name:4, Open MPI name slots=4.
_ENTRY = re.compile(r"(\S+?)(?:(?::\s*|\s+:\s*|\s+slots\s*=\s*)([0-9]{1,9}))?(?:\s+max[-_]slots\s*=\s*[0-9]+)?", re.I)


def parse_hostfile(content: bytes, path: str, platform: Platform) -> list[str]:
    """A host name per slot. Rank r runs on entry r modulo their number. `path` stands for the file in messages."""
    try:
        lines = content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save the hostfile as UTF-8") from None
    known = set(platform.hosts)
    hosts: list[str] = []
    for number, line in enumerate(lines, 1):
        entry = line.strip()
        try:
            if entry in known:
                hosts.append(entry)
            elif entry := entry.partition("#")[0].rstrip():
                name, slots = _parse(entry)
                if name not in known:
                    raise platform.unknown_host(name)
                if len(hosts) + slots > MAX_SLOTS:
                    raise InputError(f"more than {MAX_SLOTS:,} slots, which is the limit")
                hosts += [name] * slots
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if not hosts:
        raise InputError(f"{path} lists no hosts; write one name per line")
    return hosts


def _parse(entry: str) -> tuple[str, int]:
    match = _ENTRY.fullmatch(entry) if len(entry) < 1000 else None
    if not match:
        raise InputError(f"cannot read {entry!r:.80}; write name, name:4 or name slots=4")
    return match[1], int(match[2] or 1)
