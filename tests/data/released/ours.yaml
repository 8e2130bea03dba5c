defaults: [fat-tree]   # every key that is not set here comes from this preset
nodes: 128
nodes_per_switch: 16
taper: 2
cores: 32
bandwidth: 100Gbps
