#%Module1.0
# Written by collsweep. It finds its folder from its own path, so add it with `module use`, and do not copy it.
module-whatis {Tuned MPI collectives, by collsweep-launch. @ASSUMES@}
proc ModulesHelp {} {
    puts stderr {Put collsweep-launch before mpirun, mpiexec or srun. @ASSUMES@ $COLLSWEEP_SITE/README.txt says more.}
}

set site [file dirname [file dirname [file dirname $ModulesCurrentModulefile]]]
if {[module-info mode load] && ![file isfile $site/bin/collsweep-launch]} {
    error {this module is outside its folder; add the folder's modulefiles with `module use`}
}
conflict collsweep-site
setenv COLLSWEEP_SITE $site
prepend-path PATH $site/bin
