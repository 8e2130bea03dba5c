"""Several nodes, faked on this host without root or namespaces. They show what a library chooses, not its speed."""

from functools import partial
from pathlib import Path

from sweeper.libraries.launching import Host, Launch, Nodes
from sweeper.verification.installation import Installation


def faked(installation: Installation, nodes: Nodes, folder: Path) -> Launch:
    """What the launcher needs to start a program's ranks on the nodes. Scratch files go into `folder`."""
    host = Host(installation.version, folder, partial(_shared_object, installation, folder))
    return installation.library.faked(nodes, host).plus(Launch(["-n", str(nodes.ranks)]))


def _shared_object(installation: Installation, folder: Path, source: Path) -> Path:
    if not (built := folder / f"{source.stem}.so").exists():
        installation.build([source], built, ["-shared", "-fPIC", "-Wl,--as-needed"])
    return built
