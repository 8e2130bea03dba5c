"""Running an experiment."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from simcore.errors import InputError, unknown
from simcore.status import Status
from sweeper.experiment.compose import ConfigSource, compose_config, multirun_jobs, named_config
from sweeper.experiment.experiment import parse_experiment
from sweeper.experiment.files import CONF
from sweeper.inputs.errors import encodable_names
from sweeper.inputs.files import DEFAULT_CACHE, OUTPUTS
from sweeper.inputs.wording import count
from sweeper.inputs.yaml_file import format_mapping

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

    from sweeper.results.sweep import Sweep

log = logging.getLogger(__name__)

_MAX_FOLDER_NAME = 200


def run(
    config: ConfigSource = None,
    overrides: Sequence[str] | None = None,
    out: str | Path | None = None,
    *,
    cache: str | Path | None = DEFAULT_CACHE,
    client: "Client | None" = None,
    force: bool = False,
    trust_code: bool = False,
    multirun: bool = False,
    config_dir: str | Path | None = None,
) -> "xr.DataTree":
    """Runs an experiment, writes `timings.nc` and `config.yaml` into `out`, and returns the timings.

    Bad input raises InputError before any work starts. Failed cells are logged, and raise nothing.

    Parameters
    ----------
    config
        A YAML file, or a mapping of the same keys; None is the packaged experiment. In a mapping, `algorithms` may
        hold functions, bare if one collective is swept and else as ``{"function": f, "collective": "bcast"}``, and
        `platforms` may hold mappings of a platform's keys, each with a `name`.
    overrides
        Changes in Hydra's syntax, such as ``["nodes=16..64", "cluster=slurm"]``.
    out
        The result folder. The default is `outputs/<name>`.
    cache
        The file that keeps simulated cells for later runs, or None for none.
    client
        A Dask client. The work then runs there, and not on the config's cluster.
    force
        Replaces another experiment's result in `out`.
    trust_code
        Lets a result's `config.yaml` run the code that it names.
    multirun
        Runs a job for each combination of the overrides that cannot be an axis, such as ``accuracy=fast,exact``.
    config_dir
        A further folder with config groups.

    Returns
    -------
    xarray.DataTree
        A group for each collective. With `multirun`, a child for each job, named as its folder, holds those groups.

    Examples
    --------
    >>> def chain(comm, call):
    ...     comm.recv(comm.rank - 1)
    ...     comm.send(comm.rank + 1, call.nbytes)
    >>> slow = {"name": "slow", "defaults": ["fat-tree"], "bandwidth": "25Gbps"}
    >>> tree = sweeper.run({"platforms": [slow], "collectives": "bcast", "algorithms": ["openmpi.default", chain]})
    >>> tree["bcast"]["time"].sel(algorithm="user.chain", nodes=8, size=1024)
    """
    with encodable_names():
        sweeps = plan_sweeps(config, overrides, out, trust_code=trust_code, multirun=multirun, config_dir=config_dir)
        trees = [sweep.run(cache and Path(cache).expanduser(), client, force) for sweep in sweeps]
    groups = (group for tree in trees for group in tree.children.values())
    if failed := sum(int((group["status"] == Status.FAILED).sum()) for group in groups):
        log.warning("%s failed; `reason` says why.", count(failed, "cell"))
    if not multirun:
        return trees[0]
    return type(trees[0]).from_dict({sweep.folder.name: tree for sweep, tree in zip(sweeps, trees, strict=True)})


def plan_sweeps(
    config: ConfigSource = None,
    overrides: Sequence[str] | None = None,
    out: str | Path | None = None,
    *,
    trust_code: bool = False,
    multirun: bool = False,
    config_dir: str | Path | None = None,
) -> list["Sweep"]:
    """Checks and plans what `run` would run: one sweep, or one for each job of a multirun. Writes nothing.

    The parameters are those of `run`.

    Examples
    --------
    >>> [sweep.folder.name for sweep in sweeper.plan_sweeps(None, ["accuracy=fast,exact"], multirun=True)]
    ['accuracy=fast', 'accuracy=exact']
    """
    overrides, folders = _listed(overrides), _folders(config_dir)
    jobs = multirun_jobs(config, overrides, folders) if multirun else {"": overrides}
    experiments = [parse_experiment(compose_config(config, job, trust_code, folders)) for job in jobs.values()]
    # Only now, so that a mistake in the config is reported without waiting for these.
    from sweeper.results.sweep import Sweep
    from sweeper.selection.pruning import prune

    names_differ = len({experiment.name for experiment in experiments}) == len(jobs)
    sweeps = []
    for number, (job, experiment) in enumerate(zip(jobs, experiments, strict=True)):
        folder = OUTPUTS / experiment.name if out is None else Path(out).expanduser()
        if job and not (out is None and names_differ):
            name = quote(job, safe="=,[]@")
            folder /= name if len(name) <= _MAX_FOLDER_NAME else str(number)
        sweeps.append(Sweep(experiment, folder, prune))
    return sweeps


def config_yaml(
    config: ConfigSource = None,
    overrides: Sequence[str] | None = None,
    *,
    resolve: bool = False,
    package: str | None = None,
    trust_code: bool = False,
    config_dir: str | Path | None = None,
) -> str:
    """The composed config as YAML, as Hydra shows it. Its values are not checked.

    Parameters
    ----------
    config, overrides, trust_code, config_dir
        As for `run`.
    resolve
        Replaces each ``${...}`` with its value.
    package
        Gives only this key, such as `cluster` or `cluster.kind`.

    Examples
    --------
    >>> sweeper.config_yaml(None, ["cluster=slurm"], package="cluster.jobs")
    '4\\n'
    """
    shown: Any = compose_config(config, _listed(overrides), trust_code, _folders(config_dir), resolve).values
    if package is None or package == "_global_":
        return format_mapping(shown)
    for key in package.split("."):
        if not isinstance(shown, dict) or key not in shown:
            raise unknown("package", package, map(str, shown) if isinstance(shown, dict) else ["_global_"])
        shown = shown[key]
    return f"# @package {package}\n{format_mapping(shown)}" if isinstance(shown, dict | list) else f"{shown}\n"


def find_config(
    config_name: str | None = None, config_path: str | Path | None = None, config_dir: str | Path | None = None
) -> Path | None:
    """The file that Hydra's options name, for `run`. None is the packaged experiment.

    Parameters
    ----------
    config_name
        A file's name, with or without `.yaml`. The default is `config`.
    config_path
        The folder that holds it. Without one it may be in `config_dir`, in the working folder or in the package.
    config_dir
        A further folder to look in.

    Examples
    --------
    >>> sweeper.run(sweeper.find_config("study", config_path="conf"))
    """
    folders = [*_folders(config_path), *_folders(config_dir)]
    return named_config(config_name or "config", folders if config_path else [*folders, Path(), CONF])


def _listed(overrides: Sequence[str] | None) -> list[str]:
    return [overrides] if isinstance(overrides, str) else list(overrides or ())


def _folders(folder: str | Path | None) -> list[Path]:
    if folder is not None and not Path(folder).expanduser().is_dir():
        raise InputError(f"there is no folder {folder}; check the path")
    return [] if folder is None else [Path(folder).expanduser()]
