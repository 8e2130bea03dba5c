# 1,024 nodes on a three-dimensional torus.
# The 5 GB/s each way is that of Fujitsu's first Tofu network (https://en.wikipedia.org/wiki/Torus_fusion).
# Its nodes and its MPI library are those of fat-tree.yaml, which has their sources.
# Every other figure is an assumption.
version: 1
topology: torus
dimensions: 8x8x16
bandwidth: 5GB/s
latency: 150ns # per hop
injection_bandwidth: 20GB/s # a node can fill four of its six links at once
cores: 64
intra_node_bandwidth: 10GB/s
intra_node_latency: 100ns
memory_bandwidth: 120GB/s
protocol:
  eager_threshold: 12KiB
  latency_factor: {12KiB: 3} # a rendezvous crosses the network three times
  bandwidth_factor: 0.95
  send_overhead: 200ns
  recv_overhead: 200ns
  reduce_per_byte: 0.15ns
  copy_per_byte: 0.1ns
