# This toolchain file builds with conda-forge's compilers and libraries, for glibc 2.28. The lines that
# scripts/conda-environment.sh prints choose it.
set(PACELINE_CONDA $ENV{PACELINE_CONDA}/toolchain CACHE PATH "The conda-forge environment with compilers and libraries")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PACELINE_CONDA)

set(CMAKE_C_COMPILER ${PACELINE_CONDA}/bin/gcc)
set(CMAKE_CXX_COMPILER ${PACELINE_CONDA}/bin/g++)
set(CMAKE_PREFIX_PATH ${PACELINE_CONDA})
set(CMAKE_SYSTEM_IGNORE_PREFIX_PATH / /usr /usr/local)
set(CMAKE_BUILD_RPATH ${PACELINE_CONDA}/lib)

set(CMAKE_C_FLAGS_INIT "-isystem ${PACELINE_CONDA}/include")
# Each program keeps only the functions that it uses, which makes the download and the payload smaller.
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -ffunction-sections -fdata-sections")
# Before glibc 2.34 these are libraries of their own.
set(CMAKE_C_STANDARD_LIBRARIES_INIT "-ldl -pthread")
# The environment's <iconv.h> is GNU libiconv's, which needs no files at run time.
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT "-l:libiconv.a ${CMAKE_C_STANDARD_LIBRARIES_INIT}")

# conda-forge's own specs would send every file to this environment for its libraries, the helpers too.
# An RPATH, unlike a RUNPATH, comes before the LD_LIBRARY_PATH that a cluster's modules set.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-specs=builtin.specs -L${PACELINE_CONDA}/lib \
    -Wl,-rpath-link,${PACELINE_CONDA}/lib,--as-needed,--gc-sections,--disable-new-dtags")
endforeach()
