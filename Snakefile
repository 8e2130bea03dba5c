"""Takes each experiment in conf/experiment/ through its sweep, its tables and its report.

    snakemake --cores all
    snakemake --cores all outputs/classic-alltoall/table.txt
    snakemake --cores all --config experiments=studies overrides="cluster=slurm cluster.queue=short"
"""

import shlex
import sys
from functools import cache
from pathlib import Path

from sweeper.experiment.compose import compose_config
from sweeper.experiment.experiment import parse_experiment
from sweeper.results.provenance import inputs_digest

EXPERIMENTS = Path(config.get("experiments", Path(workflow.basedir) / "conf" / "experiment"))
FILES = {path.stem: path for suffix in ("yml", "yaml") for path in EXPERIMENTS.glob(f"*.{suffix}")}
NAMES = sorted(FILES)
OVERRIDES = shlex.split(config.get("overrides", ""))
COLLSWEEP = [sys.executable, "-m", "sweeper.cli"]
FORMATS = {"txt": "table", "csv": "csv", "json": "json"}

if not NAMES:
    raise WorkflowError(f"{EXPERIMENTS} holds no experiment; name a folder of .yaml files with --config experiments=DIR")


@cache
def digest(name):
    return inputs_digest(parse_experiment(compose_config(FILES[name], OVERRIDES)))


wildcard_constraints:
    name="[^/]+",
    suffix="|".join(FORMATS),


rule all:
    input:
        expand("outputs/{name}/table.{suffix}", name=NAMES, suffix=FORMATS),
        expand("outputs/{name}/report.html", name=NAMES),


# Snakemake deletes a rule's outputs before it runs the rule again. So the cache is none, and the result is updated.
rule sweep:
    input:
        lambda wildcards: str(FILES[wildcards.name]),
    output:
        update("outputs/{name}/timings.nc"),
        update("outputs/{name}/config.yaml"),
    params:
        # Changes with the resolved config, the files that it names, and the core.
        inputs=lambda wildcards: digest(wildcards.name),
    threads: workflow.cores
    shell:
        "{COLLSWEEP:q} run {input:q} {OVERRIDES:q} --out outputs/{wildcards.name:q} --force >/dev/null"


rule table:
    input:
        "outputs/{name}/timings.nc",
    output:
        "outputs/{name}/table.{suffix}",
    params:
        format=lambda wildcards: FORMATS[wildcards.suffix],
    shell:
        "{COLLSWEEP:q} select {input:q} --format {params.format} --out {output:q}"


rule report:
    input:
        "outputs/{name}/timings.nc",
    output:
        "outputs/{name}/report.html",
    shell:
        "{COLLSWEEP:q} report {input:q} --out {output:q}"
