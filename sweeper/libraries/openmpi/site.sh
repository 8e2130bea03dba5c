# What the launcher must know of Open MPI.
library_facts() {
    info_tool=ompi_info
    release_pattern='Open MPI v'
    marker=OMPI_MCA_collsweep_site # It travels as the settings do.
}

mpiexec_options() {
    kept=("-allow-run-as-root -bycore -bynode -byslot -nolocal -nooversubscribe -noprefix -oversubscribe -pernode
        -use-hwthread-cpus"
        "-H -N -bind-to -c -cpu-list -cpu-set -default-hostfile -host -hostfile -machinefile -map-by -n -np -npernode
        -npersocket -prefix -rank-by -rankfile -timeout -wd -wdir -x"
        "-gmca -mca -pmixmca -prtemca")
    dropped=("-display-allocation -display-map -merge-stderr-to-stdout -q -quiet -report-bindings -tag-output
        -timestamp-output -v -verbose"
        "-display -output -output-filename -stdin")
}

locate_rank() {
    rank=$OMPI_COMM_WORLD_RANK size=$OMPI_COMM_WORLD_SIZE node=${PMIX_HOSTNAME:-$HOSTNAME}
}

is_tuning() {
    [[ $1 =~ ^OMPI_MCA_coll_(tuned|han)_ && $1 != *_verbose ]]
}

# The settings of the site's and the user's parameter files that `is_tuning` would name.
tuning_in_files() {
    local name source parameters
    parameters=$("$1" --param coll all --level 9 --parsable) || return
    grep ':source:file' <<<"$parameters" | while IFS=: read -r _ _ _ _ name _ source; do
        if is_tuning "OMPI_MCA_$name"; then echo "$name, by a $source,"; fi
    done
}

# 4.1 hands its settings to the shell of each node between double quotes, and nothing else protects them.
check_folder() {
    [[ $site != *[\"\$\`\\!$'\n']* ]] || plain "Open MPI cannot pass on the path $site; move the folder"
}
