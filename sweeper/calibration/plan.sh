#!/bin/sh
#SBATCH --job-name=collsweep-plan
#SBATCH --nodes={{ nodes }}
#SBATCH --ntasks-per-node={{ ranks_per_node }}
#SBATCH --exclusive
#SBATCH --time={{ job_minutes }}
#SBATCH --output=measured-%j.txt
#SBATCH --error=measured-%j.err
#
# Run this on {{ nodes }} nodes, with the OSU Micro-Benchmarks on PATH and no tuning file loaded:
#   sbatch plan.sh, or sh plan.sh > measured.txt
#   collsweep calibrate measured.txt --out fitted.yaml
# LAUNCHER=srun starts the runs with srun. PLAIN=vendor.default marks a plain run as one that cannot be simulated.

budget={{ seconds }} end=$(($(date +%s) + {{ seconds }})) left_out=0 placement=block
launcher=${LAUNCHER:-$(command -v {{ program }} > /dev/null && echo {{ program }} || echo srun)}

# No launch outlasts the budget, or takes the time of many others.
launch() (
    nodes=$1 per_node=$2 left=$((end - $(date +%s))) most=$((budget / 5 + 30))
    shift 2
    within="timeout -k 10 $((left < 5 ? 5 : left < most ? left : most))"
    if [ "$launcher" = srun ]; then
        while [ "$1" = {{ option }} ]; do export "{{ prefix }}$2=$3"; shift 3; done
        $within srun -N "$nodes" -n $((nodes * per_node)) --ntasks-per-node "$per_node" -m "$placement:block" "$@"
{%- if cyclic_launcher %}
    elif [ "$placement" = cyclic ]; then
        $within {{ cyclic_launcher }}
{%- endif %}
    else
        $within {{ launcher }}
    fi < /dev/null
)

# OSU's output names neither the layout nor the algorithm, so a line above it does.
run() {
    if [ "$(date +%s)" -ge $end ]; then
        left_out=$((left_out + 1))
        return
    fi
    nodes=$1 per_node=$2 algorithm=$3
    shift 3
    echo "{{ mark }} nodes=$nodes ranks_per_node=$per_node placement=$placement algorithm=$algorithm"
    launch "$nodes" "$per_node" "$@" || echo "This run failed, or took too long: $*" >&2
}

cyclic() {
    placement=cyclic
    "$@"
    placement=block
}

# Some releases lack a benchmark.
have() {
    command -v "$1" > /dev/null || { echo "This release of OSU has no $1, so its run is left out." >&2; false; }
}

# OSU 7.1 to 7.4 reduce characters unless told otherwise. Earlier releases reduce floats, and refuse the option.
floats="-T mpi_float"
launch 2 1 osu_allreduce $floats -m 8:8 -i 1 > /dev/null 2>&1 || floats=

# Slow links get smaller buffers and fewer iterations. The rate is in bytes a millisecond.
rate=$(launch 2 1 osu_bcast -f -x 1 -i 3 -m 262144:262144 |
    awk '$1 == 262144 && $4 > 0 { printf "%.0f", $1 * 1000 / $4 }')
rate=${rate:-1000000}
limit=$(({{ buffer_milliseconds }} * rate)) pingpong="-i 200" stream=
if [ $limit -lt 4194304 ]; then
    pingpong="-x 2 -i 10" stream="-x 1 -i 2"
    # OSU 5.3 refuses -m here.
    if launch 2 1 osu_latency -m 8:8 -i 1 > /dev/null 2>&1; then
        pingpong="$pingpong -m 8:$limit" stream="$stream -m 8:131072"
    fi
fi

# As many iterations as move $1 bytes over a link for {{ milliseconds }} ms, from {{ fewest }} to {{ most }}.
iterations() {
    count=$(({{ milliseconds }} * rate / $1))
    count=$((count < {{ fewest }} ? {{ fewest }} : count > {{ most }} ? {{ most }} : count))
    echo "-x $((count / 10 + 1)) -i $count"
}

# The sizes from $1 to $2, halved until a buffer of $3 such blocks is within the limit. $4 ranks share a link.
# $5 picks all of them, the largest or the smaller ones.
sizes() {
    least=$1 most=$2
    while [ $((most * $3)) -gt $limit ] && [ $most -gt 16 ]; do most=$((most / 2)); done
    [ $most = $2 ] || while [ $((16 * least)) -gt $most ] && [ $least -gt 8 ]; do least=$((least / 2)); done
    case $5 in
        largest) least=$most;;
        smaller) most=$((most / 2));;
    esac
    echo "$(iterations $((most * $3 * $4))) -m $least:$most"
}

# What a plain run is depends on the release.
plain={{ plain }}
{%- if later_plains %}
release=$({{ program }} --version 2> /dev/null | sed -n 's/^[^0-9]*\([0-9]*\)\.[0-9].*/\1/p' | head -n 1)
{%- endif %}
{%- for release, label in later_plains %}
[ "${release:-0}" -lt {{ release }} ] || plain={{ label }}
{%- endfor %}
plain=${PLAIN:-$plain}
{% for heading, lines in sections.items() if lines %}
# {{ heading }}
{{ lines | join("\n") }}
{% endfor %}
[ $left_out = 0 ] || echo "The budget was spent before the last $left_out runs, which are the least needed." >&2
