# A build with conda-forge's toolchain brings its own libraries, and one with Debian's depends on Debian's.
if(PACELINE_CONDA)
  set(CPACK_GENERATOR TGZ)
else()
  set(CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME paceline-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Paceline project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "run, measure and diagnose distributed AI workloads")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"When a workload is slow, wrong or hung, Paceline names the rank and the cause,
and finds the setting that cures it. It runs jobs on one machine, over ssh, on
Slurm and on Kubernetes, and traces NCCL, RCCL and MPI with no rebuild.")
# Depends is what the programs link. GPU libraries, MPI and MongoDB's client are loaded only when needed.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libmongoc-1.0-0, openmpi-bin | mpich, openssh-client, slurm-client")

include(CPack)
