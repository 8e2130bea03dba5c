# 1,152 nodes on a Slingshot-like dragonfly: 9 groups of 16 switches of 8 nodes.
# Slingshot's 200 Gb/s ports and its three hops between switches are from the Argonne Leadership Computing
# Facility (https://alcf.anl.gov/support-center/aurora/interconnect).
# Its nodes and its MPI library are those of fat-tree.yaml, which has their sources.
# Every other figure is an assumption.
# Routes are minimal. Slingshot also routes around busy links, so it contends less than this model.
version: 1
topology: dragonfly
nodes: 1152
nodes_per_switch: 8
switches_per_group: 16
local_cables: 2
taper: 2 # 8 cables between any two groups
bandwidth: 200Gbps
latency: 350ns # per link
global_latency: 600ns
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
