cat > ours.yaml <<EOF
defaults: [fat-tree]   # every key that is not set here comes from this preset
nodes: 128
nodes_per_switch: 16
taper: 2
cores: 32
bandwidth: 100Gbps
EOF
collsweep platform ours.yaml
collsweep calibrate --plan --nodes 16 --ranks-per-node 32 > plan.sh
cat > measured.txt <<EOF
# OSU MPI Latency Test
# Size    Avg Latency(us)
8            1.41
16           1.41
32           1.42
64           1.44
128          1.46
256          1.49
512          1.55
1024         1.69
2048         1.96
4096         2.52
8192         3.63
16384        5.62
32768        7.04
65536        9.90
131072      15.58
262144      27.02
524288      49.76
1048576     95.41
2097152    186.52
4194304    368.95
EOF
collsweep calibrate measured.txt --platform ours.yaml --out fitted.yaml
collsweep init experiment.yaml
collsweep run experiment.yaml platforms=fitted.yaml --dry-run
collsweep run experiment.yaml platforms=fitted.yaml
collsweep report outputs/experiment
collsweep explain bcast openmpi.scatter_allgather openmpi.default \
    --nodes 32 --size 1MiB --result outputs/experiment
collsweep select outputs/experiment --format openmpi --out rules.txt
collsweep verify rules.txt
