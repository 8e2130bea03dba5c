#!/bin/bash -p
# Starts an MPI job under the tuning files for its layout, or else plain. Written by collsweep; see ../README.txt.
#
# No rank is told how the other nodes are filled, and ranks that choose differently hang. So this script first starts
# itself in the program's place, with the job's own options. From what all ranks of that trial report, it decides once.
#
# It is bash because dash drops exported functions from the environment; -p keeps them and BASH_ENV from running here.

# @SITE@

# A launcher's options, by how many values they take. The trial gets those in `kept`, and not those in `dropped`.
# Any other option means plain: a wrong guess at where the options end would run the user's program twice.
srun_options() {
    kept=("-O -s --contiguous --exact --exclusive --overcommit --overlap --oversubscribe --whole"
        "-A -B -C -D -F -G -N -S -c -m -n -p -r -t -w -x --account --chdir --constraint --core-spec
        --cores-per-socket --cpu-bind --cpu_bind --cpus-per-gpu --cpus-per-task --distribution --exclude --export
        --extra-node-info --gpu-bind --gpus --gpus-per-node --gpus-per-socket --gpus-per-task --gres --gres-flags --hint
        --mem --mem-bind --mem-per-cpu --mem-per-gpu --network --nodefile --nodelist --nodes --ntasks --ntasks-per-core
        --ntasks-per-gpu --ntasks-per-node --ntasks-per-socket --partition --qos --relative --sockets-per-node
        --tasks-per-node --threads-per-core --time")
    dropped=("-K -Q -k -l -u -v --kill-on-bad-exit --label --no-kill --propagate --quiet --unbuffered --verbose"
        "-J -W -e -i -o --comment --cpu-freq --error --gpu-freq --input --job-name --mpi --open-mode --output --wait")
}

# Ends the subshell that decides, or a rank's check, with the reason.
plain() {
    printf '%s\n' "$*"
    exit 1
}

# Succeeds if the option is in one of the lists, and sets `count` to that list's number.
listed() {
    local name=$1 list
    count=0
    for list in "${@:2}"; do
        [[ " $list " == *[[:space:]]"$name"[[:space:]]* ]] && return
        ((++count))
    done
    return 1
}

# Adds the launcher's options to `trial`, and sets `program`.
read_options() {
    local name keep word
    while [[ $1 == -* ]]; do
        name=${1%%=*}
        if [[ $launcher != srun ]]; then
            name=${name/#--/-}
        elif [[ $1 == -[^-][0-9]* ]] || { listed "${1:0:2}" "${kept[@]}" && ((count)); }; then
            name=${1:0:2} # With its value, as in -n4. Several flags in one word stay unknown.
        fi
        keep=yes
        listed "$name" "${kept[@]}" || { keep='' && listed "$name" "${dropped[@]}"; } || plain "unknown option $1"
        [[ $1 == "$name" || $1 == "-$name" ]] || count=0
        [[ $count == 2 && $2 == *=* ]] && count=1
        (($# > count)) || break
        for word in "${@:1:count+1}"; do
            [[ $keep ]] || continue
            [[ -p ${word#*=} || $word == */dev/stdin* ]] && plain "$word can be read only once"
            trial+=("$word")
        done
        shift $((count + 1))
    done
    [[ $1 && $1 != -* ]] || plain "the command names no program"
    program=$1
}

check_variables() {
    local name
    for name in $(compgen -e); do
        is_tuning "$name" && plain "$name is already set"
    done
}

# The libmpi that a program or shared object loads.
libmpi_of() {
    ldd -- "$1" 2>/dev/null | sed -n 's/^[[:space:]]*libmpi\(ch\)\{0,1\}\.so[.0-9]* => \(.*\) (0x.*/\2/p'
}

# The program's library counts, and not the launcher's: srun starts any, and MPICH's releases stand in for each other.
check_library() {
    local libmpi folder candidate tool='' found release series patch
    libmpi=$(libmpi_of "$(type -P -- "$1" || printf %s "$1")")
    folder=${libmpi%/*}
    for candidate in "${folder%/lib*}/bin/$info_tool" "$(type -P "$info_tool")"; do
        [[ $(libmpi_of "$candidate") -ef $libmpi ]] && tool=$candidate && break
    done
    [[ $tool ]] || plain "$1 is not linked with $title; if it is a script, see COLLSWEEP_PROGRAM in README.txt"
    [[ $("$tool" --version) =~ $release_pattern([0-9]+\.[0-9]+)(\.([0-9]+))? ]] || plain "$libmpi is not $title's"
    series=${BASH_REMATCH[1]} patch=${BASH_REMATCH[3]:-0}
    for release in "${releases[@]}"; do
        if [[ $series == "${release%.*}" ]] && ((patch == ${release##*.} || later_patches && patch > ${release##*.}))
        then
            found=$(tuning_in_files "$tool") || plain "$tool failed"
            [[ $found ]] && plain "${found%%$'\n'*} is already set"
            return 0
        fi
    done
    plain "$1 uses $title $series.$patch, and the files are for ${releases[*]}"
}

# A node without a file, or with an older copy, would run other algorithms than the rest.
checksum() {
    local sums
    sums=$(cd -- "$site" && cksum bin/collsweep-launch "${files[@]}" 2>/dev/null) || return
    cksum <<<"$sums"
}

# What each rank of the trial runs. Its line has the rank, the rank count, the node and any reason to stay plain.
report() {
    local site=${0%/bin/*} rank=$SLURM_PROCID size=$SLURM_STEP_NUM_TASKS node=$SLURM_NODEID reason
    site_facts && library_facts
    [[ $1 == srun ]] || locate_rank
    reason=$(
        [[ ${!marker} == "$site" ]] || plain "the launcher does not pass on the environment"
        [[ $(checksum) == "$2" ]] || plain "$site differs on $HOSTNAME"
        check_variables
        [[ $rank != 0 ]] || check_library "$3"
    )
    printf '\ncollsweep-rank %s %s %s %s\n' "$rank" "$size" "$node" "$reason"
}

# From the trial's output, prints the node count, the ranks per node and the mapping; or fails with a reason.
layout_of_trial() {
    awk '
        function plain(reason) { print reason; failed = 1; exit 1 }
        sub(/.*collsweep-rank /, "") {
            if (NF > 3) { sub(/^[^ ]* [^ ]* [^ ]* /, ""); plain($0) }
            size = $2; node[$1] = $3; lines++
            if (!filled[$3]++) nodes++
        }
        END {
            if (failed) exit 1
            for (rank = 0; rank in node; rank++) ;
            if (!lines || lines != size || rank != size) plain("not every rank of the trial reported")
            per_node = size / nodes
            for (name in filled) if (filled[name] != per_node) plain("the nodes have unequal rank counts")
            block = cyclic = 1
            for (rank = 0; rank < size; rank++) {
                if (node[rank] "" != node[rank - rank % per_node] "") block = 0
                if (node[rank] "" != node[rank % nodes] "") cyclic = 0
            }
            if (!block && !cyclic) plain("the mapping is neither block nor cyclic")
            print nodes, per_node, (block ? "block" : "cyclic")
        }'
}

# Prints a line on the job's layout, and then its settings as shell words; or fails with a reason.
decide() {
    local site launcher trial=("$1") word sum output nodes per_node mapping least='' most settings
    site=$(readlink -f -- "$0") && site=${site%/bin/*}
    site_facts && library_facts
    check_folder
    case ${1##*/} in
    srun)
        [[ $SLURM_JOB_ID ]] || plain "outside an allocation, the trial would wait in the queue; use sbatch or salloc"
        launcher=srun && srun_options
        trial+=(--mpi=none --output=all --error=all --job-name=collsweep-trial)
        ;;
    mpirun | mpiexec | mpi*.openmpi | mpi*.mpich | mpiexec.hydra)
        [[ $("$1" --version 2>&1) =~ $banner ]] || plain "$1 is not $title's"
        launcher=mpiexec && mpiexec_options
        ;;
    *) plain "$1 is not mpirun, mpiexec or srun" ;;
    esac
    for word; do
        [[ $word == : ]] && plain "the job has several programs"
    done
    read_options "${@:2}"
    check_variables
    sum=$(checksum) || plain "a file of $site is missing"
    trial+=("$site/bin/collsweep-launch" --report "$launcher" "$sum" "${COLLSWEEP_PROGRAM:-$program}")
    output=$(export "$marker=$site" && "${trial[@]}" 2>/dev/null) || plain "the trial failed: ${trial[*]}"
    output=$(layout_of_trial <<<"$output") || plain "$output"
    read -r nodes per_node mapping <<<"$output"
    output="$nodes x $per_node ranks in $mapping mapping"
    settings_for "$per_node-$mapping"
    if [[ ! $least ]] || ((nodes < least || nodes > most)); then
        plain "there are no files for $output"
    fi
    printf '%s\n' "$output, with the files of layouts/$per_node-$mapping. $assumes"
    printf '%q ' "${settings[@]}"
}

# No variable is assigned outside a subshell: it could be one that the user has exported.
case $1 in
--report)
    report "${@:2}"
    exit
    ;;
--explain | --verbose) ;;
*) set -- --quiet "$@" ;;
esac
if [[ ! $2 || $2 == -* ]]; then
    echo "usage: collsweep-launch [--verbose | --explain] mpirun|mpiexec|srun [OPTION...] PROGRAM [ARGUMENT...]" >&2
    exit 2
fi
# A launcher takes Ctrl-C as a failure, after which the job would start plain.
trap 'trap - INT; kill -INT $$' INT
eval "$(
    if answer=$(decide "${@:2}" </dev/null); then
        printf 'export %s\n' "${answer##*$'\n'}"
        answer="tuned: ${answer%$'\n'*}"
    else
        answer="plain: $answer"
    fi
    [[ $1 == --explain ]] && printf 'printf "%%s\\n" %q; exit\n' "$answer"
    [[ $1 == --verbose ]] && printf 'collsweep-launch: %s\n' "$answer" >&2
)"
exec -- "${@:2}"
