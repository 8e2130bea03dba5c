# Every key of an experiment, with the value that it has when left out. As it stands, this is
# the experiment that `collsweep run` sweeps when given no file. See docs/configuration.md.
defaults:
  - _self_
  - cluster: local
  - experiment: null

version: 1
name: default
platforms: [fat-tree, torus]
collectives: [allgather, allreduce, alltoall, bcast]
algorithms: ["openmpi.*"]
parameters: {}
nodes: [4, 8, 12, 16, 24]
ranks_per_node: 1
sizes: 8..4MiB
element_bytes: 8
root: 0
placement: block
imbalance: 1
settings: {}
together: []
exclude: []
grids: []
workloads: []
accuracy: fast
prune: false
