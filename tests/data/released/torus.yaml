# 1,024 nodes on a three-dimensional torus.
# The 5 GB/s each way is that of Fujitsu's first Tofu network (https://en.wikipedia.org/wiki/Torus_fusion).
# Every other figure is an assumption.
version: 1
topology: torus
dimensions: 8x8x16
cores: 16
bandwidth: 5GB/s
latency: 150ns # per hop
injection_bandwidth: 20GB/s # a node can fill four of its six links at once
intra_node_bandwidth: 8GB/s
intra_node_latency: 100ns
protocol:
  eager_threshold: 16KiB
  latency_factor: {16KiB: 3} # a rendezvous crosses the network three times
  bandwidth_factor: 0.95
  send_overhead: 400ns
  recv_overhead: 400ns
  reduce_per_byte: 0.25ns
  copy_per_byte: 0.125ns
