-- Written by collsweep. It finds its folder from its own path, so add it with `module use`, and do not copy it.
whatis("Tuned MPI collectives, by collsweep-launch. @ASSUMES@")
help("Put collsweep-launch before mpirun, mpiexec or srun. @ASSUMES@ $COLLSWEEP_SITE/README.txt says more.")

local site = myFileName():match("^(.*)/[^/]+/[^/]+/[^/]+$")
if mode() == "load" and not isFile(site .. "/bin/collsweep-launch") then
    LmodError("this module is outside its folder; add the folder's modulefiles with `module use`")
end
family("collsweep_site")
setenv("COLLSWEEP_SITE", site)
prepend_path("PATH", site .. "/bin")
