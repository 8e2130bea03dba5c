# What the launcher must know of MPICH.
library_facts() {
    info_tool=mpichversion
    release_pattern='^MPICH Version:[[:space:]]*'
    marker=MPIR_CVAR_COLLSWEEP_SITE # It travels as the settings do.
}

mpiexec_options() {
    kept=("-disable-x -enable-x -envall -genvall"
        "-bind-to -bootstrap -f -gpus-per-proc -host -hostfile -hosts -iface -launcher -launcher-exec -localhost
        -machinefile -map-by -membind -n -np -ppn -rmk -wdir"
        "-env -genv")
    dropped=("-l -prepend-rank -print-all-exitcodes -v -verbose" "-errfile-pattern -outfile-pattern -prepend-pattern")
}

locate_rank() {
    rank=$PMI_RANK size=$PMI_SIZE node=${PMI_HOSTNAME:-${MPIR_CVAR_CH3_INTERFACE_HOSTNAME:-$HOSTNAME}}
}

# Also the variables that split a host into several nodes.
is_tuning() {
    local choices='_TUNING_JSON_FILE|_ALGORITHM|_COMPOSITION|DEVICE_COLLECTIVE|_CLIQUES|NO_?LOCAL'
    [[ $1 =~ ^(MPIR_CVAR|MPIR_PARAM|MPICH)_.*($choices) ]]
}

# Later releases read variables from a file, whose path is fixed when they are built.
tuning_in_files() {
    local file=/etc/mpich.conf name
    [[ $("$1" --configure) =~ --with-configfile=(/[^\'[:space:]]*) ]] && file=${BASH_REMATCH[1]}
    [[ -r $file ]] || return 0
    while IFS='=:' read -r name _ || [[ $name ]]; do
        if is_tuning "$name"; then echo "$name, by $file,"; fi
    done <"$file"
}

check_folder() { :; }
