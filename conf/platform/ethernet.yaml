# 1,024 nodes with TCP on 10 Gb/s Ethernet: racks of 32 under one level of spines, tapered 4:1.
# The eager threshold is Open MPI 4.1's btl_tcp_eager_limit, as ompi_info prints it. The bandwidth factor
# is the best iperf rate (9.41 Gb/s) that Newton Ni measured on CloudLab's c220g5 nodes
# (https://github.com/nwtnni/collective). The cross traffic and the window are SimGrid's TCP defaults.
# Swaps take turns as in the same data set's 1 Gb/s runs (docs/accuracy.md).
# Its nodes are those of fat-tree.yaml, and so is the protocol within one. TCP is the cause of all that differs.
# Every other figure is an assumption.
version: 1
topology: fat-tree
nodes: 1024
nodes_per_switch: 32
taper: 4
cores: 64
bandwidth: 10Gbps
latency: 5us # per link: 2 links within a rack, 4 between racks
intra_node_bandwidth: 10GB/s
intra_node_latency: 100ns
memory_bandwidth: 120GB/s
protocol:
  eager_threshold: 64KiB
  latency_factor: {64KiB: 3} # a rendezvous crosses the network three times
  bandwidth_factor: 0.94
  send_overhead: {0: [2us, 0.1ns], 64KiB: 2us} # a system call, and for eager messages a copy into the kernel
  recv_overhead: [2us, 0.1ns]
  exchange_per_byte: {64KiB: 0.85ns} # the two messages of a swap take turns: 1 / (0.94 x bandwidth)
  cross_traffic: 0.05 # acknowledgements
  tcp_gamma: 4MiB
  reduce_per_byte: 0.15ns
  copy_per_byte: 0.1ns
  intra_node_eager_threshold: 12KiB
  intra_node_latency_factor: {12KiB: 3}
  intra_node_bandwidth_factor: 0.95
  intra_node_overhead_factor: 0.1 # shared memory needs no system call
