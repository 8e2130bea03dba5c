"""Has Open MPI's launcher start its daemons on this host, each as a node of its own."""

import shlex
from pathlib import Path

from sweeper.libraries.launching import Host, Launch, Nodes

# In place of ssh. Daemons that shared a folder would take each other's session files and shared memory.
_AGENT = """#!/bin/sh
export COLLSWEEP_NODE="$1" TMPDIR={folder}/"$1"
export OMPI_MCA_btl_vader_backing_directory="$TMPDIR" OMPI_MCA_btl_sm_backing_directory="$TMPDIR"
mkdir -p "$TMPDIR"
shift
exec sh -c "$*"
"""


def faked(nodes: Nodes, host: Host) -> Launch:
    (agent := host.folder / "agent").write_text(_AGENT.format(folder=shlex.quote(str(host.folder))))
    agent.chmod(0o755)
    hosts = ",".join(f"{address}:{count}" for address, count in zip(nodes.addresses, nodes.counts, strict=True))
    options = ["--allow-run-as-root", "--host", hosts, "--map-by", "node" if nodes.cyclic else "slot"]
    options += ["--bind-to", "none"]
    # As variables, so that a caller's options can override them.
    settings = {"pml": "ob1", "btl": "self,vader,tcp", "btl_tcp_if_include": "lo", "mpi_yield_when_idle": "1"}
    # Containers often forbid one process to read another's memory.
    settings |= {"btl_vader_single_copy_mechanism": "none"} if host.version < (5,) else {"smsc": "^cma"}
    # Inside an allocation too, the daemons are started by the agent and no host is asked about.
    if host.version < (5,):
        runtime = {"plm": "rsh", "plm_rsh_agent": str(agent), "plm_rsh_no_tree_spawn": "1", "ras": "^slurm,tm,lsf"}
        runtime |= {"oob_tcp_if_include": "lo", "if_base_do_not_resolve": "1", "rtc": "^hwloc"}
    else:
        runtime = {"plm": "ssh", "plm_ssh_agent": str(agent), "plm_ssh_no_tree_spawn": "1", "ras": "^slurm,pbs,lsf"}
        runtime |= {"prte_if_include": "lo"}
    variables = {f"OMPI_MCA_{name}": value for name, value in settings.items()}
    variables |= {f"{'OMPI' if host.version < (5,) else 'PRTE'}_MCA_{name}": value for name, value in runtime.items()}
    preloaded = host.shared_object(Path(__file__).with_name("nodes.c"))
    return Launch(options, variables | {"TMPDIR": str(host.folder), "LD_PRELOAD": str(preloaded)})
