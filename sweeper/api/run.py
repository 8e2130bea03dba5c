"""Running an experiment."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from simcore.errors import InputError, unknown
from simcore.status import Status
from sweeper.api.arguments import File, public
from sweeper.execution.runner import DaskClient
from sweeper.experiment.compose import ConfigSource, compose_config, multirun_jobs, named_config
from sweeper.experiment.experiment import parse_experiment
from sweeper.experiment.files import CONF
from sweeper.inputs.files import DEFAULT_CACHE, OUTPUTS
from sweeper.inputs.wording import count
from sweeper.inputs.yaml_file import format_mapping
from sweeper.results.sweep import Sweep
from sweeper.selection.pruning import prune

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger(__name__)

_MAX_FOLDER_NAME = 200


@public
def run(
    config: ConfigSource = None,
    overrides: Sequence[str] | None = None,
    out: File | None = None,
    *,
    cache: File | None = DEFAULT_CACHE,
    client: "DaskClient | None" = None,
    force: bool = False,
    trust_code: bool = False,
    multirun: bool = False,
    config_dir: File | None = None,
) -> "xr.DataTree":
    """Runs an experiment, writes `timings.nc` and `config.yaml` into `out`, and returns a group for each collective.

    Bad input raises InputError before any work starts. Failed cells are logged, and raise nothing.

    Args:
        config: A YAML file, or a mapping of the same keys; None is the packaged experiment. A mapping's `algorithms`
            may hold functions, and its `platforms` mappings of a platform's keys.
        overrides: Changes in Hydra's syntax, such as `["nodes=16..64", "cluster=slurm"]`.
        out: The result folder; by default `outputs/<name>`.
        cache: The file that keeps simulated cells for later runs, or None.
        client: A Dask client. The work then runs there, and not on the config's cluster.
        force: Replaces another experiment's result in `out`.
        trust_code: Lets a result's `config.yaml` run the code that it names.
        multirun: Runs a job for each value of what cannot be an axis. The tree then has a child for each job.
        config_dir: A further folder with config groups.

    Example:
        >>> slow = {"name": "slow", "defaults": ["fat-tree"], "bandwidth": "25Gbps"}
        >>> sweeper.run({"name": "slow", "platforms": [slow], "collectives": "bcast"}, ["nodes=4"])
    """
    sweeps = plan_sweeps(config, overrides, out, trust_code=trust_code, multirun=multirun, config_dir=config_dir)
    trees = [sweep.run(cache, client, force) for sweep in sweeps]
    groups = (group for tree in trees for group in tree.children.values())
    if failed := sum(int((group["status"] == Status.FAILED).sum()) for group in groups):
        log.warning("%s failed; `reason` says why.", count(failed, "cell"))
    if not multirun:
        return trees[0]
    return type(trees[0]).from_dict({sweep.folder.name: tree for sweep, tree in zip(sweeps, trees, strict=True)})


@public
def plan_sweeps(
    config: ConfigSource = None,
    overrides: Sequence[str] | None = None,
    out: File | None = None,
    *,
    trust_code: bool = False,
    multirun: bool = False,
    config_dir: File | None = None,
) -> list[Sweep]:
    """Checks and plans what `run` would run: one sweep, or one for each job of a multirun. It writes nothing.

    Args:
        config, overrides, out, trust_code, multirun, config_dir: As for `run`.

    Example:
        >>> [sweep.folder for sweep in sweeper.plan_sweeps(None, ["accuracy=fast,exact"], multirun=True)]
    """
    if hasattr(config, "attrs"):
        raise InputError("a result is no config; give its config.yaml, or call `reproduce`")
    overrides, folders = list(overrides or ()), _folders(config_dir)
    jobs = multirun_jobs(config, overrides, folders) if multirun else {"": overrides}
    experiments = [parse_experiment(compose_config(config, job, trust_code, folders)) for job in jobs.values()]
    names_differ = len({experiment.name for experiment in experiments}) == len(jobs)
    sweeps = []
    for number, (job, experiment) in enumerate(zip(jobs, experiments, strict=True)):
        folder = OUTPUTS / experiment.name if out is None else Path(out)
        if job and not (out is None and names_differ):
            name = quote(job, safe="=,[]@")
            folder /= name if len(name) <= _MAX_FOLDER_NAME else str(number)
        sweeps.append(Sweep(experiment, folder, prune))
    return sweeps


@public
def config_yaml(
    config: ConfigSource = None,
    overrides: Sequence[str] | None = None,
    *,
    resolve: bool = False,
    package: str | None = None,
    trust_code: bool = False,
    config_dir: File | None = None,
) -> str:
    """The composed config as YAML, as Hydra shows it. Its values are not checked.

    Args:
        config, overrides, trust_code, config_dir: As for `run`.
        resolve: Replaces each `${...}` with its value.
        package: Gives only this key, such as `cluster` or `cluster.kind`.

    Example:
        >>> print(sweeper.config_yaml(None, ["cluster=slurm"], package="cluster"))
    """
    shown: Any = compose_config(config, overrides or (), trust_code, _folders(config_dir), resolve).values
    if package is None or package == "_global_":
        return format_mapping(shown)
    for key in package.split("."):
        if not isinstance(shown, dict) or key not in shown:
            raise unknown("package", package, map(str, shown) if isinstance(shown, dict) else ["_global_"])
        shown = shown[key]
    return f"# @package {package}\n{format_mapping(shown)}" if isinstance(shown, dict | list) else f"{shown}\n"


@public
def find_config(
    config_name: str | None = None, config_path: File | None = None, config_dir: File | None = None
) -> Path | None:
    """The file that Hydra's options name, for `run`. None is the packaged experiment.

    Args:
        config_name: A file's name, with or without `.yaml`; by default `config`.
        config_path, config_dir: Its folder, and a further one. Without the first, the working folder counts too.

    Example:
        >>> sweeper.find_config("experiment/taper")
    """
    folders = [*_folders(config_path), *_folders(config_dir)]
    return named_config(config_name or "config", folders if config_path else [*folders, Path(), CONF])


def _folders(folder: File | None) -> list[Path]:
    if folder is not None and not Path(folder).is_dir():
        raise InputError(f"there is no folder {folder}; check the path")
    return [] if folder is None else [Path(folder)]
