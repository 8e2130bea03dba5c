# An experiment: every combination of these lists is simulated.
#   collsweep run FILE --dry-run    counts the cells and estimates the work
#   collsweep run FILE              sweeps; the result is in outputs/<FILE's stem>
# Any key can be overridden on the command line: collsweep run FILE nodes=[64]
version: 1

# The machines to predict: presets, or YAML or SimGrid XML files relative to
# this one. `collsweep init ours.yaml --platform fat-tree` starts your own, and
# `collsweep calibrate` fits it to benchmark output.
platforms: [fat-tree]

# `collsweep list` names the collectives, algorithms and presets. Keep the
# library's default among the algorithms: gains are measured against it.
collectives: [allreduce, alltoall, bcast]
algorithms: ["openmpi.*"]  # or "mpich.*", or single names

# Sweep the job shapes that you run. A..B doubles from A to B.
nodes: [4, 8, 12, 16, 24, 32]
ranks_per_node: [1]
sizes: 8..4MiB  # the buffer of bcast and the reductions; otherwise one block

accuracy: fast  # or exact, which takes longer

# Values to try for the algorithms that have such a parameter, such as fanout.
# Most of what bcast and reduce can gain needs segments.
parameters: {segment: [0, 8KiB, 32KiB]}

# Further axes: where ranks lie, and what if the platform were different.
# placement: [block, cyclic]  # or a Slurm node list, such as "n[0-7,64-71]"
# settings: {latency: [300ns, 1us]}

# Cells to leave out.
# exclude: [{algorithm: openmpi.basic_linear, nodes: 24..1024}]

# Skip the cells that a lower bound shows cannot win.
# prune: true

# Where the simulations run: local (the default), serial, slurm, pbs or remote.
# cluster: local
