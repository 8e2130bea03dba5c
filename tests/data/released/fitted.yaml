# Fitted by `collsweep calibrate` to measured.txt.
# The topology is that of ours.yaml.
# Ping-pong between nodes: latency 1.414us, bandwidth 11.5GB/s, protocol switches at 16KiB. Median
#   error 0.2% on 5 held-out sizes (9 in 10 within 0.3%), 0.1% on all as fitted.
# The data does not pin down a value marked `assumed`: it is the base's, or a guess.
version: 1
topology: fat-tree
nodes: 128
nodes_per_switch: 16
taper: 2 # assumed: how far the uplinks are oversubscribed, in effect
cores: 32
bandwidth: 12.5GB/s # the base's: of a link, each way
latency: 300ns # the base's: of a link
intra_node_bandwidth: 10GB/s # assumed: of one message within a node
intra_node_latency: 100ns # assumed: within a node, without the overheads
protocol:
  eager_threshold: 16KiB # fitted: smaller messages leave without waiting for their receiver
  latency_factor: # fitted: on a route's latency, for messages above each size
    0: 1.412
    16KiB: 6.988
  bandwidth_factor: 0.9199 # fitted: on the links' bandwidth
  latency_per_byte: # fitted: delay that loads no link
    0: 0.1829ns
    16KiB: 0s
  send_overhead: 282.9ns # assumed: the sender's time for a message, or [time, time per byte]
  recv_overhead: 282.9ns # assumed: the receiver's time for an eager message
  reduce_per_byte: 0.15ns # assumed: by the size of the buffer
  copy_per_byte: 0.1ns # assumed: by the size of the buffer
  intra_node_latency_factor: # assumed: as latency_factor, within a node
    0: 1
    12KiB: 3
  intra_node_bandwidth_factor: 0.95 # assumed: as bandwidth_factor, within a node
  intra_node_overhead_factor: 0.707 # assumed: on the overheads, within a node
