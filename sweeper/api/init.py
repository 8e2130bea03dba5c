"""Writing a file to start from."""

from pathlib import Path

from simcore.errors import InputError
from sweeper.api.arguments import File, public
from sweeper.experiment.files import group_file
from sweeper.inputs.files import write_output

_STARTER = Path(__file__).with_name("starter.yaml")


@public
def init(file: File | None = None, *, platform: str | None = None, force: bool = False) -> Path:
    """Writes a commented experiment, or a platform, to start from, and returns its path.

    Args:
        file: A YAML file, or a folder for experiment.yaml or platform.yaml; by default the working folder.
        platform: A preset. With it, the file is a copy of that platform.
        force: Replaces the file if it exists.

    Example:
        >>> sweeper.init("ours.yaml", platform="dragonfly")
    """
    source = group_file("platform", platform) if platform else _STARTER
    path = Path(file or "")
    if path.is_dir():
        path /= "platform.yaml" if platform else "experiment.yaml"
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{path} is no folder, and no name of a YAML file; end it in .yaml")
    if path.exists() and not force:
        raise InputError(f"{path} exists; name another file, or replace it with `force=True`")
    write_output(path, source.read_bytes())
    return path
