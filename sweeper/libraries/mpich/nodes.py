"""Has MPICH's launcher start its proxies on this host, each as a node of its own."""

from sweeper.libraries.launching import Launch, Nodes

_TRANSPORTS = {
    "UCX_TLS": "self,sysv,posix",
    "FI_PROVIDER": "tcp,sockets",
    "FI_SOCKETS_IFACE": "lo",
    "FI_TCP_IFACE": "lo",
}


def faked(nodes: Nodes) -> Launch:
    # The launcher goes round the hosts, giving each its count of ranks.
    counts = [1] * len(nodes.counts) if nodes.cyclic else nodes.counts
    if nodes.cyclic and nodes.of_ranks != [rank % len(counts) for rank in range(nodes.ranks)]:
        raise ValueError(f"MPICH cannot deal ranks in turn to nodes of {nodes.counts}")
    hosts = ",".join(f"{address}:{count}" for address, count in zip(nodes.addresses, counts, strict=True))
    return Launch(["-launcher", "fork", "-rmk", "user", "-localhost", "127.0.0.1", "-hosts", hosts], _TRANSPORTS)
